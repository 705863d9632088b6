"""What users see of clusters and of their changes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple

from driftnest.kernels.arrays import Floats
from driftnest.storage.declare import saved
from driftnest.storage.kinds import FEATURES, Array, Either, Number, real
from driftnest.storage.values import ANY_REAL, COUNT, PLACE, TEXT, Count, Id, Label, Time, Weight

EventKind = Literal["birth", "death", "merge", "split", "return"]

# These values are only shown to users, so they need no bounds.
_Real = Annotated[float, ANY_REAL]
_ByFeature = Annotated[Floats, Array(Number("<f8", ANY_REAL.low, ANY_REAL.high, may_be_nan=True), FEATURES)]


@saved
class Oscillation(NamedTuple):
    """How a reading oscillates, compared with the way that it does so in another cluster.

    Attributes
    ----------
    feature : str or int
        The feature's name, or its index if features have no names.
    width, speed : float
        How many times as wide it swings, and as fast. Each is 1 unless it clearly differs.
    against : int
        The cluster that it is compared with.
    """

    feature: Annotated[str | int, Either(TEXT, COUNT)]
    width: Annotated[float, real(1e-6, 1e6)]
    speed: Annotated[float, real(1e-6, 1e6)]
    against: Label


@saved
class Contrast(NamedTuple):
    """One way in which a cluster differs from the others, in the user's units.

    Attributes
    ----------
    feature : str or int
        The feature's name, or its index if features have no names.
    value : float
        Its level in the cluster.
    elsewhere : float
        Its level in the others.
    strength : float
        The difference, in pooled standard deviations.
    """

    feature: Annotated[str | int, Either(TEXT, COUNT)]
    value: _Real
    elsewhere: _Real
    strength: _Real


@saved
@dataclass(frozen=True, eq=False)
class Cluster:
    """A cluster at one moment. Arrays are in the user's units.

    Attributes
    ----------
    id : int
        Its lasting id.
    weight : float
        The weight of its rows, after fading.
    center, spread : ndarray of shape (n_features,)
        The mean and the standard deviation.
    age : float
        The stream time since its first row: rows, or the unit of the timestamps.
    velocity : ndarray of shape (n_features,)
        How far the center moved for each unit of stream time, between the last two refreshes.
    exemplars : ndarray of shape (n_exemplars, n_features)
        Up to three of the latest rows that lie nearest to the center.
    exemplar_rows : tuple of int
        Their row numbers in the stream.
    contrasts : tuple of Contrast
        Up to three features that set it apart, strongest first.
    confirmed : bool
        Whether an event has announced it.
    keywords : tuple of str
        For text, the words that tell it from the others.
    template : str or None
        For a log, its template.
    texts : tuple of str
        For text, the exemplars as texts.
    """

    id: Id
    weight: Weight
    center: _ByFeature
    spread: _ByFeature
    age: _Real
    velocity: _ByFeature
    exemplars: Annotated[Floats, Array(PLACE, "n", FEATURES)]
    exemplar_rows: tuple[Count, ...]
    contrasts: tuple[Contrast, ...]
    confirmed: bool
    keywords: tuple[str, ...] = ()
    template: str | None = None
    texts: tuple[str, ...] = ()


LazyProfile = Callable[[], Cluster | None]  # A profile that is not worked out until someone asks.


@saved
@dataclass(frozen=True)
class Event:
    """A confirmed change among the clusters.

    Attributes
    ----------
    kind : {"birth", "death", "merge", "split", "return"}
        What changed.
    cluster : int
        The id concerned. In a merge or a split, it is the larger part, which keeps its id.
    related : tuple of int
        The ids that a merge absorbed, or that a split made.
    row : int
        The row of the stream, from 0, at which the change began.
    time : float
        That row's timestamp, or its number in a stream without timestamps.
    profile : Cluster or None
        For a birth or a return, the cluster as it was when confirmed.
    key : str or None
        The key whose model saw it, or None without keys.
    """

    kind: EventKind
    cluster: Id
    related: tuple[Id, ...]
    row: Count
    time: Time
    profile: Cluster | None = field(default=None, compare=False, repr=False)
    key: str | None = None


class _Deferred:
    """Lets an event be made with a profile that is worked out when it is read."""

    def __get__(self, event: Event | None, owner: type) -> Cluster | None:
        if event is None:
            return None
        profile = vars(event)["profile"] = developed(vars(event)["profile"])
        return profile

    def __set__(self, event: Event, profile: Cluster | LazyProfile | None) -> None:
        vars(event)["profile"] = profile


Event.profile = _Deferred()  # type: ignore[assignment]


def developed(profile: Cluster | LazyProfile | None) -> Cluster | None:
    return profile() if callable(profile) else profile


def with_id(profile: Cluster | LazyProfile | None, cluster: int) -> Cluster | None:
    """Return the profile as an event shows it."""
    shown = developed(profile)
    return shown and replace(shown, id=cluster, confirmed=True)


def altered(event: Event, **fields: Any) -> Event:
    """Do what `dataclasses.replace` does, but leave a lazy profile as it is."""
    return Event(**vars(event) | fields)


def with_profiles(events: list[Event]) -> list[Event]:
    """Compute every lazy profile, so that users never see a function among an event's fields."""
    for event in events:
        event.profile  # noqa: B018
    return events

"""What users see of clusters and of their changes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from driftnest.kernels.arrays import Floats
from driftnest.storage.schema.tracking import CLUSTER, CONTRAST, EVENT

EventKind = Literal["birth", "death", "merge", "split", "return"]


@CONTRAST.bind
class Contrast(NamedTuple):
    """One way in which a cluster differs from the others, in the user's units."""

    feature: str | int
    value: float
    elsewhere: float
    strength: float  # The difference, in pooled standard deviations.


@CLUSTER.bind
@dataclass(frozen=True, eq=False)
class Cluster:
    """A cluster at one moment. Arrays are in the user's units, with one entry for each feature.

    Attributes
    ----------
    id : Its lasting id.
    weight : The weight of its rows, after fading.
    center, spread : The mean and the standard deviation.
    age : The stream time since its first row: rows, or the unit of the timestamps.
    velocity : How far the center moved for each unit of stream time, between the last two refreshes.
    exemplars : Up to three of the latest rows that lie nearest to the center.
    exemplar_rows : Their row numbers in the stream.
    contrasts : Up to three features that set it apart, strongest first.
    confirmed : Whether an event has announced it.
    keywords, template, texts : For text: its telling words, a log's template, and the exemplars as texts.
    """

    id: int
    weight: float
    center: Floats
    spread: Floats
    age: float
    velocity: Floats
    exemplars: Floats
    exemplar_rows: tuple[int, ...]
    contrasts: tuple[Contrast, ...]
    confirmed: bool
    keywords: tuple[str, ...] = ()
    template: str | None = None
    texts: tuple[str, ...] = ()


LazyProfile = Callable[[], Cluster | None]  # A profile that is not worked out until someone asks.


@EVENT.bind
@dataclass(frozen=True)
class Event:
    """A confirmed change among the clusters.

    Attributes
    ----------
    kind : "birth", "death", "merge", "split" or "return".
    cluster : The id concerned. In a merge or a split, it is the larger part, which keeps its id.
    related : The ids that a merge absorbed, or that a split made.
    row : The row of the stream, from 0, at which the change began.
    time : That row's timestamp, or its number in a stream without timestamps.
    profile : For a birth or a return, the cluster as it was when confirmed.
    key : The key whose model saw it, or None without keys.
    """

    kind: EventKind
    cluster: int
    related: tuple[int, ...]
    row: int
    time: float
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
    own = developed(profile)
    return own and replace(own, id=cluster, confirmed=True)


def altered(event: Event, **fields: Any) -> Event:
    """Do what `dataclasses.replace` does, but leave a lazy profile as it is."""
    return Event(**vars(event) | fields)


def with_profiles(events: list[Event]) -> list[Event]:
    """Work every profile out, for users, who may look into an event in any way."""
    for event in events:
        event.profile  # noqa: B018
    return events

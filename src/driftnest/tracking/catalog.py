"""Every id that a model remembers, described over its whole life, with what users have said of it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import DIMENSIONS, FEATURES, Array, require
from driftnest.storage.values import PLACE, VARIANCE, Count, Id, Label
from driftnest.tracking.events import Contrast, Oscillation
from driftnest.tracking.footprints import is_among
from driftnest.tracking.lives import LIFE

MAX_ENTRIES = 1000  # Current, named and muted clusters do not count.
MAX_NAME_LENGTH = 200
_MOST_VALUES = 2_000_000  # Wide rows get fewer entries.


@dataclass(frozen=True, eq=False)
class Profile:
    """A cluster over its whole life. Arrays are in the user's units.

    Attributes
    ----------
    center, spread : ndarray of shape (n_features,)
        The mean and the standard deviation.
    contrasts : tuple of Contrast
        Up to three features that set it apart from the other entries, strongest first.
    examples : ndarray
        Up to three typical rows, from when it was announced. For text, they are the texts.
    example_rows : tuple of int
        Their row numbers in the stream.
    keywords : tuple of str
        For text, the words that tell it from the others.
    template : str or None
        For a log, its template.
    oscillations : tuple of Oscillation
        Up to three readings that oscillate otherwise than in the commonest other cluster, clearest first.
    """

    center: Floats
    spread: Floats
    contrasts: tuple[Contrast, ...]
    examples: Floats
    example_rows: tuple[int, ...]
    keywords: tuple[str, ...] = ()
    template: str | None = None
    oscillations: tuple[Oscillation, ...] = ()


@dataclass(frozen=True, eq=False)
class CatalogEntry:
    """One id. The counts cover the settled labels, so they lack the open window.

    Attributes
    ----------
    id : int
        The cluster's id.
    state : {"active", "dormant", "merged"}
        Whether it is a current cluster, has gone, or is now part of another.
    merged_into : int or None
        The id that it merged into, or that it was said to be the same as.
    name : str or None
        As given to `annotate`. An unnamed cluster takes the name of one that merged into it.
    muted : bool
        As given to `annotate`.
    first_row, last_row : int
        Where it was first and last seen.
    first_time, last_time : float
        The times of those rows.
    n_rows : int
        How many rows it has labeled.
    n_visits : int
        How many times it came, after an absence of at least 50 rows and 12 of its usual gaps.
    profile : Profile
        What its rows are like.
    """

    id: int
    state: Literal["active", "dormant", "merged"]
    merged_into: int | None
    name: str | None
    muted: bool
    first_row: int
    last_row: int
    first_time: float
    last_time: float
    n_rows: int
    n_visits: int
    profile: Profile


@saved
class Note(NamedTuple):
    name: str | None = None
    muted: bool = False
    same_as: Id | None = None
    quiet: tuple[str, ...] = ()  # Kinds of false alert, each as `monitor/quiet.py` reads it.

    def __bool__(self) -> bool:
        return self != Note()


def followed(cluster: int, notes: dict[int, Note]) -> int | None:
    """Return the end of a chain of `same_as`, or None if it runs in a circle."""
    for _ in range(len(notes) + 1):
        target = notes.get(cluster, Note()).same_as
        if target is None:
            return cluster
        cluster = target
    return None


@saved
@dataclass(frozen=True)
class Examples:
    values: Annotated[Floats, Array(PLACE, "n", FEATURES)]
    rows: tuple[Count, ...]


@saved
@dataclass
class Catalog:
    lives: Annotated[Records, Array(LIFE, "n")]  # In order of id.
    means: Annotated[Floats, Array(PLACE, "n", DIMENSIONS)]
    variances: Annotated[Floats, Array(VARIANCE, "n", DIMENSIONS)]
    examples: dict[Id, Examples] = field(default_factory=dict)
    notes: dict[Label, Note] = field(default_factory=dict)

    @classmethod
    def start(cls, n_dimensions: int) -> Self:
        return cls(np.zeros(0, LIFE.dtype), np.zeros((0, n_dimensions)), np.zeros((0, n_dimensions)))

    def __contains__(self, cluster: int) -> bool:
        return cluster in self.lives["id"]

    @property
    def most_entries(self) -> int:
        return min(MAX_ENTRIES, _MOST_VALUES // self.means.shape[1])

    def admit(self, cluster: int, row: int, time: float, mean: Floats, variance: Floats) -> None:
        """List a cluster whose first window is still open. It changes no array in place."""
        if cluster not in self:
            slot = int(self.lives["id"].searchsorted(cluster))
            self.lives, self.means, self.variances = (
                _with_gap(array, slot) for array in (self.lives, self.means, self.variances)
            )
            self.lives[slot] = cluster, -1, -1, row, row, 0, 0, time, time
            self.means[slot] = mean
            self.variances[slot] = variance

    def merge(self, gone: int, into: int) -> None:
        """Note a merge that passes the name on."""
        is_gone = self.lives["id"] == gone
        self.lives["merged_into"][is_gone] = into
        self.lives["heir"][is_gone] = into

    @property
    def may_have_spare_ids(self) -> bool:
        n_used = int(np.count_nonzero(self.lives["n_rows"]))
        return n_used < len(self.lives) or len(self.lives) > self.most_entries

    def prune(self, living: list[int]) -> None:
        """Forget ids that labeled nothing. Past the bound, forget those with no event, then the oldest."""
        most = self.most_entries
        lives = self.lives
        if len(lives) <= most * 9 // 10:
            unused = set(lives["id"][lives["n_rows"] == 0].tolist()).difference(living)
            if unused:
                unused -= self.protected()
                self._keep((~is_among(lives["id"], list(unused))).nonzero()[0])
                self.examples = {
                    cluster: each for cluster, each in self.examples.items() if cluster not in unused
                }
            return
        is_held = is_among(lives["id"], [*living, *self.protected()])
        others = np.flatnonzero(~is_held & (self.lives["n_rows"] > 0))
        was_announced = np.isin(self.lives["id"][others], list(self.examples))
        ranked = others[np.lexsort((self.lives["last_row"][others], was_announced))]
        is_held[ranked[-(most * 9 // 10) :]] = True
        if len(others) <= most * 9 // 10 or len(self.lives) > most:
            self._keep(np.flatnonzero(is_held))
            kept = set(self.lives["id"].tolist())
            self.examples = {cluster: each for cluster, each in self.examples.items() if cluster in kept}

    def renumber(self, new_ids: dict[int, int]) -> None:
        for name in "id", "merged_into", "heir":
            self.lives[name] = [new_ids.get(cluster, -1) for cluster in self.lives[name].tolist()]
        self._keep(self.lives["id"].argsort())
        self.examples = {new_ids[cluster]: each for cluster, each in self.examples.items()}

    def names(self) -> dict[int, str]:
        """An unnamed cluster takes the name of the lowest id that merged into it. Muting stays behind."""
        names = {cluster: note.name for cluster, note in sorted(self.notes.items()) if note.name}
        heirs = dict(self.lives[["id", "heir"]].tolist()) | self.joins() if names else {}
        for cluster, name in list(names.items()):
            heir = heirs.get(cluster, -1)
            while heir >= 0 and heir not in names:
                names[heir] = name
                heir = heirs.get(heir, -1)
        return names

    def joins(self) -> dict[int, int]:
        """Return the id under which each cluster is shown, for those that users have joined to another."""
        joined = [cluster for cluster, note in self.notes.items() if note.same_as is not None]
        if not joined:
            return {}
        joins = {}
        merges = dict(self.lives[["id", "merged_into"]].tolist())
        for cluster in joined:
            target = followed(cluster, self.notes)
            heir = merges.get(target, -1)
            if heir >= 0 and followed(heir, self.notes) != target:
                target = followed(heir, self.notes)
            if target is not None and target in merges:
                joins[cluster] = target
        return joins

    def joined(self, labels: Ints) -> Ints:
        if not self.notes:
            return labels
        shown = labels
        for cluster, target in self.joins().items():
            shown = np.where(labels == cluster, target, shown)
        return shown

    def name_rows(self, labels: Ints, names: Any) -> None:
        """Write each label's name, or None, into an array of objects."""
        known = self.names()
        ids, inverse = np.unique(labels, return_inverse=True)
        names[:] = np.array([known.get(cluster) for cluster in ids.tolist()], object)[inverse]

    def protected(self) -> set[int]:
        return {*self.notes, *self.names(), *self.joins().values()} - {-1}

    def _keep(self, slots: Ints) -> None:
        self.lives = self.lives.take(slots)
        self.means = self.means.take(slots, 0)
        self.variances = self.variances.take(slots, 0)


@rule_of(Catalog)
def _ids_are_in_order(catalog: Any, settings: Any) -> None:
    ids = catalog.lives["id"].tolist()
    require(ids == sorted(set(ids)) and catalog.examples.keys() <= set(ids), "an id is astray")


def _with_gap(array: np.ndarray, slot: int) -> np.ndarray:
    """Return a copy with a row of zeros at this slot. `np.insert` takes ten times as long on tables."""
    longer = np.zeros((len(array) + 1, *array.shape[1:]), array.dtype)
    longer[:slot] = array[:slot]
    longer[slot + 1 :] = array[slot:]
    return longer

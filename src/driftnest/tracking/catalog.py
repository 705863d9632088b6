"""Every id that a model remembers, described over its whole life, with what users have said of it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.storage.schema.tracking import CATALOG, EXAMPLES, NOTE
from driftnest.tracking.events import Contrast
from driftnest.tracking.footprints import is_among
from driftnest.tracking.lives import LIFE

MAX_ENTRIES = 1000  # Current, named and muted clusters do not count.
MAX_NAME_LENGTH = 200
_MOST_VALUES = 2_000_000  # Wide rows get fewer entries.


@dataclass(frozen=True, eq=False)
class Profile:
    """A cluster over its whole life. Arrays are in the user's units, with one entry for each feature.

    Attributes
    ----------
    center, spread : The mean and the standard deviation.
    contrasts : Up to three features that set it apart from the other entries, strongest first.
    examples : Up to three typical rows, from when it was announced. For text, they are the texts.
    example_rows : Their row numbers in the stream.
    keywords, template : For text: the words that tell it from the others, and a log's template.
    """

    center: Floats
    spread: Floats
    contrasts: tuple[Contrast, ...]
    examples: Floats
    example_rows: tuple[int, ...]
    keywords: tuple[str, ...] = ()
    template: str | None = None


@dataclass(frozen=True, eq=False)
class CatalogEntry:
    """One id. The counts cover the settled labels, so they lack the open window.

    Attributes
    ----------
    id : The cluster's id.
    state : "active", "dormant" or "merged".
    merged_into : The id that it merged into, or that it was said to be the same as. Otherwise None.
    name, muted : As given to `annotate`. An unnamed cluster takes the name of one that merged into it.
    first_row, last_row, first_time, last_time : Where it was first and last seen.
    n_rows : How many rows it has labeled.
    n_visits : How many times it came, after an absence of at least 50 rows and 12 of its usual gaps.
    profile : What its rows are like.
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


@NOTE.bind
class Note(NamedTuple):
    name: str | None = None
    muted: bool = False
    same_as: int | None = None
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


@EXAMPLES.bind
@dataclass(frozen=True)
class Examples:
    values: Floats
    rows: tuple[int, ...]


@CATALOG.bind
@dataclass
class Catalog:
    lives: Records  # In order of id.
    means: Floats
    variances: Floats
    examples: dict[int, Examples] = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)

    @classmethod
    def start(cls, n_dimensions: int) -> Self:
        return cls(np.zeros(0, LIFE), np.zeros((0, n_dimensions)), np.zeros((0, n_dimensions)))

    def __contains__(self, cluster: int) -> bool:
        return cluster in self.lives["id"]

    @property
    def most_entries(self) -> int:
        return min(MAX_ENTRIES, _MOST_VALUES // self.means.shape[1])

    def admit(self, cluster: int, row: int, time: float, mean: Floats, variance: Floats) -> None:
        """List a cluster whose first window is still open. It changes no array in place."""
        if cluster not in self:
            place = int(self.lives["id"].searchsorted(cluster))
            self.lives, self.means, self.variances = (
                _with_gap(array, place) for array in (self.lives, self.means, self.variances)
            )
            self.lives[place] = cluster, -1, -1, row, row, 0, 0, time, time
            self.means[place] = mean
            self.variances[place] = variance

    def merge(self, gone: int, into: int) -> None:
        """Note a merge that passes the name on."""
        is_gone = self.lives["id"] == gone
        self.lives["merged_into"][is_gone] = self.lives["heir"][is_gone] = into

    @property
    def may_have_spare_ids(self) -> bool:
        return not np.count_nonzero(self.lives["n_rows"]) == len(self.lives) <= self.most_entries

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
            while (cluster := heirs.get(cluster, -1)) >= 0 and cluster not in names:
                names[cluster] = name
        return names

    def joins(self) -> dict[int, int]:
        """Return the id under which each cluster is shown, for those that users have joined to another."""
        joins = {}
        merges = dict[int, int]()
        for cluster in (cluster for cluster, note in self.notes.items() if note.same_as is not None):
            merges = merges or dict(self.lives[["id", "merged_into"]].tolist())
            target = followed(cluster, self.notes)
            if (
                target is not None
                and (heir := merges.get(target, -1)) >= 0
                and followed(heir, self.notes) != target
            ):
                target = followed(heir, self.notes)
            if target is not None and target in merges:
                joins[cluster] = target
        return joins

    def joined(self, labels: Ints) -> Ints:
        shown = labels
        for cluster, target in self.joins().items() if self.notes else ():
            shown = np.where(labels == cluster, target, shown)
        return shown

    def name_rows(self, labels: Ints, names: Any) -> None:
        """Write each label's name, or None, into an array of objects."""
        known = self.names()
        ids, places = np.unique(labels, return_inverse=True)
        names[:] = np.array([known.get(cluster) for cluster in ids.tolist()], object)[places]

    def protected(self) -> set[int]:
        return {*self.notes, *self.names(), *self.joins().values()} - {-1}

    def _keep(self, places: Ints) -> None:
        self.lives = self.lives.take(places)
        self.means = self.means.take(places, 0)
        self.variances = self.variances.take(places, 0)


def _with_gap(array: np.ndarray, place: int) -> np.ndarray:
    """`np.insert` compares the fields of tables, which takes ten times as long."""
    longer = np.zeros((len(array) + 1, *array.shape[1:]), array.dtype)
    longer[:place], longer[place + 1 :] = array[:place], array[place:]
    return longer

"""What an algorithm must provide. The stream calls it, and handles everything else.

An algorithm that clusters one window at a time can subclass `algorithms.shared.snapshot.SnapshotEngine`,
and then needs only `refresh`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from driftnest.kernels.arrays import Floats, Ints
from driftnest.storage.kinds import Record
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.identities import Identities
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Space, Summary


class Refresh(NamedTuple):
    """The latest rows, at a point where the clusters are worked out again."""

    positions: Floats
    times: Floats
    weights: Floats
    n_new: int  # How many of the last rows belong to the open window.
    space: Space
    window_number: int  # Window 0 is refreshed several times, each time from its first row.
    closes: bool
    fade_rate: float
    quantization: (
        Floats  # The quantization step at each open row, or one row of steps for all. 0 if there is none.
    )
    protected: frozenset[int]  # Ids that users have named or muted, which must not be forgotten.
    shown: Ints  # The immediate labels of the open rows, if the method is online.
    catalog: Catalog
    ids: IdAllocator
    sources: Ints | None  # Which source each open row came from, if that is known.

    def open_rows(self) -> tuple[Floats, Floats, Floats]:
        return self.positions[-self.n_new :], self.times[-self.n_new :], self.weights[-self.n_new :]


class Birth(NamedTuple):
    """An id that was issued between two refreshes."""

    cluster: int
    place: int  # Of the row that completed it, among those just learned.
    ages: Ints  # For each of its rows so far, how many rows before that one it came.
    mean: Floats
    variance: Floats
    urgency: int = 0  # At 1, its first row pages. At 2, it does so even in a young stream.


@dataclass(kw_only=True)
class Engine(ABC):
    """An algorithm's state. It must have the first five methods. The others have defaults."""

    schema: ClassVar[Record]  # What it has learned. Its other fields come from the settings.
    learns_row_by_row: ClassVar[bool] = False
    reports_windows: ClassVar[bool] = False  # Whether users get the summary of each window.
    uses_quantization: ClassVar[bool] = False
    is_online: ClassVar[bool] = False  # Whether a new cluster gets its id as its rows come.
    fewest_seed_rows: ClassVar[int] = 12  # The outliers that must gather for that.
    # The first window is worked out at these numbers of rows, and then at each power of 2.
    early_refreshes: ClassVar[tuple[int, ...]] = 1, 2, 8, 32, 128

    epsilon: float = 0.0
    n_distances: int = 0
    advice: str = ""  # Set by a refresh when a setting does not suit the data.

    @abstractmethod
    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        """Return the micro-clusters in groups numbered from 0, and the groups of the open rows at least."""

    @abstractmethod
    def adopt(self, summary: Summary, space: Space) -> None:
        """Take the summary of the last refresh back, with lasting ids as its labels."""

    @abstractmethod
    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        """Write each row's label and outlier score, and change nothing else."""

    @abstractmethod
    def current(self) -> Summary | None:
        """Return the micro-clusters as they are now, with lasting ids, or None before any row."""

    @abstractmethod
    def relabel(self, new_ids: dict[int, int]) -> None:
        """Replace ids. One that the mapping lacks becomes noise."""

    # For a method that learns, or issues ids, between refreshes.

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        """Write each row's immediate label and score, learning the row if the algorithm does so."""
        self.predict(rows, labels, scores)
        return []

    def early_ids(self) -> dict[int, int]:
        """Return the ids issued between the last two refreshes, by group."""
        return {}

    def identities(self) -> Identities | None:
        """Return the ids that this method recognizes by itself. If None, clusters are matched by position."""
        return None

    def keep_only(self, living: list[int]) -> None:
        """End all other clusters."""
        self.relabel({cluster: cluster for cluster in living})

    @property
    def mixes_clusters(self) -> bool:
        """Whether the rows of several clusters are known to come among each other."""
        return self.is_online

    @property
    def has_outliers(self) -> bool:
        """Whether rows that fit no cluster go to the outlier buffer. If so, `learn` changes nothing."""
        return False

    # For saving, and for undoing a step.

    def restored(self, state: dict[str, Any]) -> Self:
        """Return this new engine with the checked fields of its `schema`, and all that follows from them."""
        return replace(self, **state)

    def before_rows(self) -> Self:
        """Return an engine that `learn` on this one leaves alone, unless it learns row by row."""
        return self

    def distance_count(self) -> int:
        return self.n_distances

    # For speed and memory.

    @property
    def may_issue_id(self) -> bool:
        """Whether the next row may complete a `Birth`."""
        return False

    def n_unlabeled_rows(self, settings: dict[str, Any]) -> int:
        """Return how many rows of weight 1 a stream takes before it can have a cluster."""
        return max(self.early_refreshes[0], math.ceil(settings["min_cluster_size"])) - 1

    def is_doing_well(self, shown: Ints) -> bool:
        """Tell from the labels since an early refresh whether the next early one may be left out."""
        return False

    def drop_caches(self) -> None:
        """Free what can be built again, for a model that waits among thousands."""
        self.__dict__.pop("lookup", None)

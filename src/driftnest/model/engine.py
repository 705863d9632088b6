"""What an algorithm must provide. The stream calls it, and handles everything else."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from driftnest.kernels.arrays import Floats, Ints
from driftnest.storage.kinds import Record
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.fleet.excursions import Excursions
from driftnest.tracking.identities import Identities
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
    grain: Floats  # The rounding step at each open row, or one row of steps for all. 0 if not rounded.
    protected: frozenset[int]  # Ids that users have named or muted, which must not be forgotten.
    shown: Ints  # The immediate labels of the open rows, if the method is prompt.
    catalog: Catalog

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
    """An algorithm's state."""

    schema: ClassVar[Record]  # What it has learned. Its other fields come from the settings.
    learns_row_by_row: ClassVar[bool] = False
    reports_windows: ClassVar[bool] = False  # Whether users get the summary of each window.
    uses_grain: ClassVar[bool] = False
    is_prompt: ClassVar[bool] = False  # Whether a new cluster gets its id as its rows come.
    founding_rows: ClassVar[int] = 12  # The strays that must gather for that.
    keeps_excursions: ClassVar[bool] = False
    # The first window is worked out at these numbers of rows, and then at each power of 2.
    early_refreshes: ClassVar[tuple[int, ...]] = 1, 2, 8, 32, 128

    epsilon: float = 0.0
    n_distances: int = 0
    sources: Ints | None = None  # In a fleet: the key of each open row.
    excursions: Excursions | None = None  # In a fleet, if the method keeps them.
    advice: str = ""  # Set by a refresh when a setting does not suit the data.

    @property
    def mixes_clusters(self) -> bool:
        """Whether the rows of several clusters are known to come among each other."""
        return self.is_prompt

    @property
    def has_strays(self) -> bool:
        """Whether rows that fit no cluster go to the nursery. If so, `learn` changes nothing."""
        return False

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

    @abstractmethod
    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        """Return the micro-clusters in groups numbered from 0, and the groups of the open rows at least."""

    @abstractmethod
    def adopt(self, summary: Summary, space: Space, next_id: int) -> None:
        """Take the summary of the last refresh back, with lasting ids as its labels."""

    @abstractmethod
    def relabel(self, new_ids: dict[int, int], next_id: int) -> None:
        """Replace ids. One that the mapping lacks becomes noise."""

    @abstractmethod
    def current(self) -> Summary | None:
        """Return the micro-clusters as they are now, with lasting ids, or None before any row."""

    @abstractmethod
    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        """Write each row's label and outlier score, and change nothing else."""

    def keep_only(self, living: list[int], next_id: int) -> None:
        """End all other clusters."""
        self.relabel({cluster: cluster for cluster in living}, next_id)

    def identities(self) -> Identities | None:
        """Return the ids that this method recognizes by itself. If None, clusters are matched by place."""
        return None

    def before_rows(self) -> Self:
        """Return an engine that `learn` on this one leaves alone, unless it learns row by row."""
        return self

    def restored(self, state: dict[str, Any]) -> Self:
        """Return this new engine with the checked fields of its `schema`, and all that follows from them."""
        return replace(self, **state)

    def drop_caches(self) -> None:
        """Free what can be built again, for a model that waits among thousands."""
        self.__dict__.pop("lookup", None)

    def distance_count(self) -> int:
        return self.n_distances

    def early_ids(self) -> tuple[dict[int, int], int]:
        """Return the ids issued between the last two refreshes, by group, and the first id not issued."""
        return {}, 0

    def learn(
        self, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> list[Birth] | None:
        """Write each row's immediate label and score, learning the row if the algorithm does so."""
        self.predict(positions, labels, scores)
        return None

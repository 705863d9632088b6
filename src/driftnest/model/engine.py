"""What an algorithm must provide. The stream calls it, and handles everything else.

An algorithm that clusters one window at a time can subclass `algorithms.shared.snapshot.SnapshotEngine`,
and then needs only `refresh`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

from driftnest.kernels.arrays import Floats, Ints
from driftnest.storage.kinds import real
from driftnest.storage.values import Count
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.events import Oscillation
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
    # Returns each feature's step, or 0: for each open row, or in one row for all.
    quantization: Callable[[], Floats]
    protected: frozenset[int]  # Ids that users have named or muted, which must not be forgotten.
    shown: Ints  # The immediate labels of the open rows, if the method is online.
    catalog: Catalog
    ids: IdAllocator
    # For rows that are known to come from mixed sources: how slowly each source moves, from 0 to 1.
    slowness: float | None = None

    def open_rows(self) -> tuple[Floats, Floats, Floats]:
        return self.positions[-self.n_new :], self.times[-self.n_new :], self.weights[-self.n_new :]


class Grouping(NamedTuple):
    """What a refresh has found. The tracker then gives each group a lasting id."""

    summary: Summary  # The micro-clusters, with groups numbered from 0 as their labels.
    row_groups: Ints  # Of the open rows at least.
    early_ids: dict[int, int] | None = None  # By group, the ids that were issued since the last refresh.
    identities: Identities | None = None  # If None, groups are matched with earlier ones by position.


class Birth(NamedTuple):
    """An id that was issued between two refreshes."""

    cluster: int
    last_row: int  # The index of the row that completed it, among those just learned.
    ages: Ints  # For each of its rows so far, how many rows before that one it came.
    mean: Floats
    variance: Floats
    urgency: int = 0  # At 1, its first row pages. At 2, it does so even in a young stream.


class Oscillations(Protocol):
    """What an engine knows of the readings that oscillate. It gives features by their indices."""

    def pass_over(self, positions: Floats) -> None:
        """Let the next `predict` go on from these rows, without learning them."""

    def of_clusters(self, catalog: Catalog) -> dict[int, list[Oscillation]]:
        """Compare each cluster with the commonest other one."""

    def of_rows(self, positions: Floats, catalog: Catalog) -> list[Oscillation]:
        """Compare a run of rows with the commonest cluster."""


@dataclass(kw_only=True)
class Engine(ABC):
    """An algorithm's state.

    Rows go to `learn` as they come. At the end of each window, `refresh` groups them, and `adopt` brings
    the groups' lasting ids back. An engine whose `learn` changes it must have a `__copy__` that is safe
    from that, since an interrupted call is undone with the copy.

    Decorate a subclass with `storage.declare.saved`, and mark fields that come from settings `Unsaved`.
    """

    learns_row_by_row: ClassVar[bool] = False
    is_online: ClassVar[bool] = False  # Whether a new cluster gets its id as its rows come.
    uses_quantization: ClassVar[bool] = False
    # The first window is refreshed at these numbers of rows, and then at each power of 2.
    early_refreshes: ClassVar[tuple[int, ...]] = 1, 2, 8, 32, 128
    # Below this number of rows, a refresh is left out if the last one's clusters have held the rows since.
    optional_refresh_rows: ClassVar[int] = 0

    epsilon: Annotated[float, real(0, math.inf)] = 0.0
    n_distances: Count = 0
    advice: str = ""  # Set by a refresh when a setting does not suit the data.

    @abstractmethod
    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        """Write each row's label and outlier score, and change nothing else."""

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        """Write each row's immediate label and score, learning the row if the algorithm does so."""
        self.predict(rows, labels, scores)
        return []

    @abstractmethod
    def refresh(self, refresh: Refresh) -> Grouping:
        """Work the clusters out again."""

    @abstractmethod
    def adopt(self, summary: Summary, space: Space) -> None:
        """Take the current micro-clusters back, with lasting ids as their labels. -1 ends a cluster."""

    @abstractmethod
    def relabel(self, new_ids: dict[int, int]) -> None:
        """Replace ids, also those of past clusters. One that the mapping lacks becomes noise."""

    @property
    @abstractmethod
    def current(self) -> Summary | None:
        """The micro-clusters as they are now, with lasting ids, or None before any row."""

    @property
    def is_mixed(self) -> bool:
        """Whether the rows of several clusters come among each other.

        If so, rows that fit no cluster go to the outlier buffer.
        """
        return self.is_online

    @property
    def may_issue_id(self) -> bool:
        """Whether the next row may complete a `Birth`."""
        return False

    @property
    def oscillations(self) -> Oscillations | None:
        """None unless readings oscillate. If they do, `predict` takes its rows as the next of the stream."""
        return None

    def restored(self, state: dict[str, Any]) -> Self:
        """Return this new engine with the checked saved fields, and all that follows from them."""
        return replace(self, **state)


def drop_caches(holder: Any) -> None:
    """Free the values of an object's cached properties."""
    fields = vars(holder)
    for name in _cached_names(holder.__class__):
        fields.pop(name, None)


@cache
def _cached_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)]

"""Running totals for a run's summary, in bounded memory."""

import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Ints
from driftnest.metrics.contingency import Contingency, adjusted_rand_of_pairs
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, integer, real, require
from driftnest.storage.values import LABEL, Count, Label
from driftnest.table.cells.csv_text import trimmed
from driftnest.table.columns import decoded

MAX_COUNTED_IDS = 20_000
MAX_CLASSES = 10_000
SCORED_ROWS = 1000
SCORE_NAMES = ("purity", "F", "Rand", "ARI")
_Pairs = Annotated[int, integer(0, 2**128)]
_ScoreSums = Annotated[np.ndarray, Array(real(), 2, len(SCORE_NAMES))]


@saved
@dataclass
class Totals:
    n_rows: Count = 0
    n_skipped: Count = 0
    events: dict[str, Count] = field(default_factory=dict)
    alerts: dict[str, Count] = field(default_factory=dict)
    # Id -> class -> rows. Without true classes, every row has class 0.
    counts: dict[Label, dict[Count, Count]] = field(default_factory=dict)
    classes: dict[str, Count] = field(default_factory=dict)
    class_sizes: dict[Count, Count] = field(default_factory=dict)
    # Pairs of rows within the ids that were dropped from `counts`: in one class, and in all.
    dropped_pairs: tuple[_Pairs, _Pairs] = (0, 0)
    n_dropped_ids: Count = 0
    score_sums: _ScoreSums = field(default_factory=lambda: np.zeros((2, len(SCORE_NAMES))))
    n_scored: Count = 0
    unscored: Annotated[np.ndarray, Array(LABEL, 3, "n")] = field(
        default_factory=lambda: np.zeros((3, 0), np.int64)
    )

    def observe(self, labels: Ints, truth: pa.ChunkedArray | None, keys: pa.ChunkedArray | None) -> None:
        """With keys, ids are not counted, and rows of different keys never share a cluster or a class."""
        self.n_rows += len(labels)
        classes = np.zeros(len(labels), np.int64) if truth is None else self.number_classes(truth)
        ids = labels if keys is None else np.minimum(labels, 0)
        cells, counts = np.unique((ids + 1) * (MAX_CLASSES + 1) + classes, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            cluster, kind = divmod(cell, MAX_CLASSES + 1)
            row = self.counts.setdefault(cluster - 1, {})
            row[kind] = row.get(kind, 0) + count
            self.class_sizes[kind] = self.class_sizes.get(kind, 0) + count
        if len(self.counts) > MAX_COUNTED_IDS:
            self._drop_smallest_ids()
        if truth is not None:
            owners = np.zeros_like(labels) if keys is None else _hashes(keys) << 28
            waiting = np.hstack(
                [self.unscored, [classes + owners, np.where(labels < 0, -1, labels + owners), owners]]
            )
            whole = waiting.shape[1] // SCORED_ROWS * SCORED_ROWS
            for start in range(0, whole, SCORED_ROWS):
                self.score_sums += _scores(*waiting[:, start : start + SCORED_ROWS])
                self.n_scored += 1
            self.unscored = waiting[:, whole:].copy()

    def size_of(self, cluster: int) -> int:
        return sum(self.counts.get(cluster, {}).values())

    @property
    def n_ids(self) -> int:
        return len(self.counts.keys() - {-1}) + self.n_dropped_ids

    def main_class(self, cluster: int) -> tuple[str, float]:
        """Return the commonest true class in a cluster, and its share."""
        kind, count = max(self.counts[cluster].items(), key=lambda cell: cell[1])
        return [*self.classes, "other"][kind], count / self.size_of(cluster)

    def window_scores(self) -> tuple[dict[str, float], dict[str, float]]:
        """Return the mean scores over blocks of rows: ours, and those of one cluster for all rows."""
        means = self.score_sums / self.n_scored if self.n_scored else _scores(*self.unscored)
        ours, baseline = (dict(zip(SCORE_NAMES, row, strict=True)) for row in means.tolist())
        return ours, baseline

    def stream_score(self) -> float:
        """Return the adjusted Rand index over all rows, which falls if ids do not last."""
        both, same_cluster = self._pairs_within(list(self.counts))
        return adjusted_rand_of_pairs(
            both, same_cluster, sum(map(_pairs, self.class_sizes.values())), _pairs(self.n_rows)
        )

    def _pairs_within(self, clusters: list[int]) -> tuple[int, int]:
        both = sum(_pairs(count) for cluster in clusters for count in self.counts[cluster].values())
        return self.dropped_pairs[0] + both, self.dropped_pairs[1] + sum(
            _pairs(self.size_of(cluster)) for cluster in clusters
        )

    def _drop_smallest_ids(self) -> None:
        smallest = sorted(self.counts.keys() - {-1}, key=self.size_of)[: -MAX_COUNTED_IDS // 2]
        self.dropped_pairs = self._pairs_within(smallest)
        self.n_dropped_ids += len(smallest)
        for cluster in smallest:
            del self.counts[cluster]

    def number_classes(self, truth: pa.ChunkedArray) -> Ints:
        encoded = pc.utf8_lower(trimmed(decoded(truth))).dictionary_encode()
        for name in encoded.dictionary.to_pylist():
            if len(self.classes) < MAX_CLASSES:
                self.classes.setdefault(name, len(self.classes))
        numbers = [self.classes.get(name, MAX_CLASSES) for name in encoded.dictionary.to_pylist()]
        return np.array(numbers, np.int64)[encoded.indices.to_numpy()]


@rule_of(Totals)
def _classes_are_known(totals: Any, settings: Any) -> None:
    highest = max((max(row, default=0) for row in totals.counts.values()), default=0)
    require(highest <= len(totals.classes), "a class is unknown")


def _pairs(count: int) -> int:
    return count * (count - 1) // 2


def _hashes(keys: pa.ChunkedArray) -> Ints:
    encoded = keys.combine_chunks().dictionary_encode()
    hashes = np.array([zlib.crc32(key.encode()) for key in encoded.dictionary.to_pylist()], np.int64)
    return hashes[encoded.indices.to_numpy()]


def _scores(classes: Ints, labels: Ints, owners: Ints) -> np.ndarray:
    ours = Contingency.of(classes, labels)
    together = Contingency.of(classes, owners)
    noise_as_one = Contingency.of(classes, labels, "cluster") if labels.min() < 0 else ours
    return np.array(
        [
            [table.purity(), table.f_measure(), table.rand_index(), for_ari.adjusted_rand_index()]
            for table, for_ari in ((ours, noise_as_one), (together, together))
        ]
    )

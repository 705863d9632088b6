"""A stretch of a stream, as the report's map shows it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.model.estimator import StreamClusterer
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, integer, real, require
from driftnest.storage.values import LABEL, Count, Label, Time

PAGE_VALUES = 1_100_000  # For the maps of one page.
DETAILED_KEYS = 8
MOST_KEYS = 256
_KEPT_VALUES = 4_000_000
_LEAST_ROWS_OF_A_CLUSTER = 8
_Size = Annotated[int, integer(1, 10**9)]


@saved
class Budget(NamedTuple):
    n_frames: _Size
    n_rows: _Size  # In each frame, as are the micro-clusters.
    n_micro_clusters: Count
    n_cards: _Size
    n_events: _Size
    n_slots: _Size  # Of the readings.

    @classmethod
    def of(cls, n_features: int, n_histories: int) -> Self:
        kept = _KEPT_VALUES // (n_histories * n_features)
        n_frames = 128 if n_histories == 1 else 32
        n_slots = min(max(kept // 6, 32), 2048 if n_histories == 1 else 1024)
        if n_histories > DETAILED_KEYS:
            return cls(12, min(max(kept // 20, 10), 50), 0, 12, 30, min(n_slots, 256))
        n_points = min(max(PAGE_VALUES // (n_histories * n_frames * (n_features + 2)), 500), 1000)
        n_frames = min(max(kept // n_points // 2 * 2, 16), n_frames)
        n_points = max(min(n_points, kept // n_frames), 20)
        n_cards = max(min(300 // n_histories, kept // 20), 20)
        return cls(n_frames, n_points * 6 // 10, n_points * 4 // 10, n_cards, 1000 // n_histories, n_slots)


def keys_shown(n_features: int) -> int:
    return min(max(40_000 // n_features, DETAILED_KEYS), MOST_KEYS)


@saved
class Sample(NamedTuple):
    values: Annotated[Any, Array(real(dtype="<f4"), "n", FEATURES)]
    labels: Annotated[Ints, Array(LABEL, "n")]


def sampled(labels: Ints, ranks: Floats, most: int) -> Ints:
    """Return the indices of the rows of lowest rank, and of a few of each cluster that those would miss."""
    if len(labels) <= most:
        return np.arange(len(labels))
    is_low = ranks <= 4 * most / len(labels)  # Ranks are uniform, so the others need no sorting.
    n_low = np.bincount(labels[is_low] + 1, minlength=labels.max() + 2)
    needed = np.flatnonzero(is_low | (n_low[labels + 1] < _LEAST_ROWS_OF_A_CLUSTER) | (is_low.sum() < most))
    by_rank = needed[ranks[needed].argsort()]
    by_cluster = by_rank[labels[by_rank].argsort(kind="stable")]
    turns = np.arange(len(needed)) - labels[by_cluster].searchsorted(labels[by_cluster])
    is_early = turns < _LEAST_ROWS_OF_A_CLUSTER
    extra = by_cluster[is_early][turns[is_early].argsort(kind="stable")[: most // 4]]
    return np.union1d(extra, by_rank[: most - most // 4])


@saved
@dataclass
class Frame:
    stop: Count  # The row after its last.
    time: Time
    counts: dict[Label, Count]  # Rows by id.
    rows: Sample
    # Of those rows. They are hashes, so the sample is spread over the whole frame.
    ranks: Annotated[Floats, Array(real(0, 1), "sampled")]
    micro: Sample  # As they were at its end.
    weights: Annotated[Singles, Array(real(0, 1, "<f4"), "n")]  # As shares of the heaviest micro-cluster.
    # Pairs of micro-clusters, and whether each link joins them.
    links: Annotated[np.ndarray, Array(integer(0, 65_535, "<u2"), "links", 3)]
    scores: Annotated[Floats, Array(real(), 3)]  # Sums of purity and ARI over blocks, and the blocks' count.

    @classmethod
    def empty(cls, row: int, n_features: int) -> Self:
        none = Sample(np.empty((0, n_features), np.float32), np.empty(0, np.int64))
        return cls(
            row,
            0.0,
            {},
            none,
            np.zeros(0),
            none,
            np.empty(0, np.float32),
            np.empty((0, 3), np.uint16),
            np.zeros(3),
        )

    def followed_by(self, later: "Frame", n_rows: int) -> "Frame":
        counts = dict(Counter(self.counts) + Counter(later.counts))
        joined = replace(later, counts=counts, scores=self.scores + later.scores)
        joined.add_sample(self.rows, self.ranks, n_rows)
        return joined

    def add_sample(self, rows: Sample, ranks: Floats, most: int) -> None:
        values = np.vstack([self.rows.values, rows.values])
        labels = np.append(self.rows.labels, rows.labels)
        ranks = np.append(self.ranks, ranks)
        chosen = sampled(labels, ranks, most)
        chosen = chosen[ranks[chosen].argsort()]
        self.rows = Sample(values[chosen], labels[chosen])
        self.ranks = ranks[chosen]


@rule_of(Frame)
def _links_name_micro_clusters(frame: Any, settings: Any) -> None:
    require(len(frame.ranks) == len(frame.rows.labels), "ranks and rows differ in number")
    require(len(frame.weights) == len(frame.micro.labels), "weights and micro-clusters differ in number")
    require((frame.links[:, :2] < len(frame.weights)).all(), "a link is out of range")


def micro_sample(model: StreamClusterer, most: int) -> tuple[Sample, Singles, np.ndarray]:
    """Return the heaviest micro-clusters, their weights, and the links among them."""
    micro = model.micro_clusters_
    chosen = np.argsort(-micro.weights, kind="stable")[:most]
    links = np.empty((0, 3), np.int64)
    network = getattr(model, "network_", None)
    if network:
        indices = np.full(len(micro), -1)
        indices[chosen] = np.arange(len(chosen))
        links = np.unique(np.column_stack([np.sort(indices[network.links]), network.joins]), axis=0)
        links = links[links[:, 0] >= 0]
        links = links[np.argsort(-links[:, 2], kind="stable")[: 2 * most]]
    weights = micro.weights[chosen] / micro.weights.max(initial=1e-300)
    return (
        Sample(micro.centers[chosen], micro.cluster_ids[chosen]),
        weights.astype(np.float32),
        links.astype(np.uint16),
    )

"""An algorithm for the mixed rows of many keys, with the clusters that single keys have formed beside it."""

import copy
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.moments import group_moments
from driftnest.kernels.order import measure_order, order_scores, with_order_of
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Engine, Grouping, Refresh
from driftnest.model.stream import Stream
from driftnest.storage.declare import Unsaved, saved
from driftnest.storage.kinds import Array, real
from driftnest.storage.values import Time
from driftnest.tracking.fleet.excursions import Excursions
from driftnest.tracking.identities import Identities, inherited
from driftnest.tracking.summary import Space, Summary

_LEAST_SLOWNESS = 0.05  # What is left of its offset makes a small lump of each key's rows.
_CORE_ROWS = 256  # Fewer rows say too little of what lies outside the clusters.


@saved
@dataclass(kw_only=True)
class FleetEngine(Engine):
    """No state holds a whole fleet, so the inner algorithm goes by density. It sees no key."""

    inner: Unsaved[Engine]
    space: Unsaved[Space]
    excursions: Excursions | None  # None if no feature has a level.
    # The tally of the sign test.
    order: Annotated[Floats, Array(real(-1e9, 1e9), 3)] = field(default_factory=lambda: np.zeros(3))
    time: Time = 0.0  # Of the last refresh.
    # Set before each refresh.
    open_keys: Unsaved[Ints] = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        for name in "is_online", "uses_quantization", "early_refreshes", "optional_refresh_rows":
            setattr(self, name, getattr(self.inner, name))

    @staticmethod
    def suits(stream: Stream) -> bool:
        """Other algorithms, and those for text, take a fleet's rows as they take any."""
        return stream.engine.is_online and "encoder" not in stream.settings

    def __copy__(self) -> Self:
        return replace(self, inner=copy.copy(self.inner))

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        self.inner.predict(positions, labels, scores)
        if self.excursions:
            self.excursions.claim(positions, labels, scores)

    def refresh(self, refresh: Refresh) -> Grouping:
        rows, times, weights = refresh.open_rows()
        dependence, slowness = self._measure_order(refresh, rows)
        is_apart = np.isin(refresh.shown, self.excursions.labels if self.excursions else [])
        other_weights = refresh.weights.copy()
        other_weights[-len(rows) :][is_apart] = 0.0
        summary, groups, *_ = self.inner.refresh(refresh._replace(weights=other_weights, slowness=slowness))
        if is_apart.any() and not other_weights[-len(rows) :].any():  # The whole fleet has left its clusters.
            summary.labels[:] = -1
            groups[:] = -1
        early_ids = inherited(np.where(is_apart, -1, refresh.shown), groups, refresh.ids.first_new_id)
        fade = 2.0 ** (min(self.time - times[-1], 0) * refresh.fade_rate) if refresh.window_number else 0.0
        self.time = float(times[-1])
        self.space = refresh.space
        self.n_distances = self.inner.n_distances
        if not self.excursions or (not refresh.window_number and len(rows) < _CORE_ROWS):
            return Grouping(summary, groups, early_ids)

        lives = refresh.catalog.lives
        excursions = self.excursions.after(rows, weights, refresh.shown, fade)
        is_known = np.isin(excursions.labels, lives["id"][lives["n_rows"] > 0])
        excursions = replace(excursions.only(is_known | (excursions.weights > 0)), dependence=dependence)
        self.excursions = excursions.among(summary, refresh.catalog, self.space.gain, len(rows))
        n_inner = len(summary.labels)
        first_group = int(summary.labels.max(initial=-1)) + 1
        summary = self._with_excursions(summary)
        ids = dict(enumerate(summary.labels[n_inner:].tolist(), first_group))
        summary.labels[n_inner:] = list(ids)
        for group, cluster in ids.items():
            groups[refresh.shown == cluster] = group
        remembered = set(self.excursions.labels.tolist())
        return Grouping(
            summary, groups, early_ids | ids, Identities(ids, {}, remembered) if remembered else None
        )

    def adopt(self, summary: Summary, space: Space) -> None:
        n_excursions = np.count_nonzero(self.excursions.weights) if self.excursions else 0
        n_inner = len(summary.labels) - n_excursions
        self.inner.adopt(Summary._make(array[:n_inner] for array in summary), space)

    def relabel(self, new_ids: dict[int, int]) -> None:
        self.inner.relabel(new_ids)

    @property
    def current(self) -> Summary | None:
        summary = self.inner.current
        return summary and self._with_excursions(summary)

    def _with_excursions(self, summary: Summary) -> Summary:
        if not (self.excursions and self.excursions.weights.any()):
            return summary
        parts = zip(summary, self.excursions.summary(self.space.gain), strict=True)
        return Summary._make(map(np.concatenate, parts))

    def _measure_order(self, refresh: Refresh, rows: Floats) -> tuple[float, float]:
        """Return how much a key's rows depend on its last one, and how slowly they move."""
        if not refresh.window_number:
            self.order = np.zeros(3)
        keys = self.open_keys
        points = project_rows(rows, *refresh.space)
        residuals = _residuals(points, refresh.shown)
        self.order = with_order_of(self.order, _by_key(residuals, keys))
        dependence, slowness = order_scores(self.order)
        # Where a load comes in bursts, the rows of one moment are alike, and so count as fewer too.
        burstiness = order_scores(measure_order(residuals))[0]
        return dependence, max(slowness, burstiness, _LEAST_SLOWNESS * (1 - len(np.unique(keys)) / len(rows)))


def _residuals(points: Singles, labels: Ints) -> Singles:
    """Return each row less its cluster's mean."""
    ids, clusters = np.unique(labels, return_inverse=True)
    means = group_moments(points.astype(float), np.ones(len(points)), clusters, len(ids))[1]
    return (points - means[clusters]).astype(np.float32)


def _by_key(points: Singles, keys: Ints) -> Singles:
    """Put each key's rows together."""
    _, first_rows, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return points[first_rows[key_of_row].argsort(kind="stable")]

"""The AutoStream estimator."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from driftnest.algorithms.autostream.engine import TwoViews
from driftnest.algorithms.autostream.memory import empty_memory
from driftnest.algorithms.autostream.regimes.rhythm import Rhythm
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import (
    between,
    documented,
    half_life_parameter,
    integer,
    one_of,
    parameter,
    positive,
)
from driftnest.model.window import WINDOW_SIZES
from driftnest.tracking.summary import Space

HALF_LIFE_ROWS = 5000
_USUAL_NODES = 400
_MOST_NODES = 2000


@functools.lru_cache(16)
def _rules_at(rules: Rules, regime_rules: RegimeRules, granularity: float) -> tuple[Rules, RegimeRules]:
    return rules.at_granularity(granularity), regime_rules.at_granularity(granularity)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class AutoStream(StreamClusterer):
    """Clusters of any shape, size and density, with no radius and no number of clusters to choose.

    Where rows from several sources are mixed, two regions are different clusters if the valley between
    them is deeper than chance explains. Where the stream holds one state after another, as a machine's
    readings do, each state is a cluster, and is recognized when it comes back.

    {parameters}

    See `StreamClusterer` for the methods and attributes that all estimators share.

    Notes
    -----
    Mixed rows are summarized in micro-clusters, which are grouped by the modes of a kernel density
    estimate. States are followed by the forward pass of a sticky hidden Markov model, and a CUSUM of
    the residuals creates new ones. The method is driftnest's own.

    Examples
    --------
    >>> from driftnest import AutoStream, datasets
    >>> len(AutoStream().fit(datasets.mixed_densities().arrays()[0]).clusters_)
    5
    """

    _plans_frames = True
    _rules: ClassVar[Rules] = Rules()
    _regime_rules: ClassVar[RegimeRules] = RegimeRules()

    half_life: Any = half_life_parameter(
        HALF_LIFE_ROWS, "How long to remember a calm stream, as the time in which a row's weight halves"
    )
    min_cluster_size: float = parameter(5, positive(), "A cluster with less weight, after fading, is noise.")
    granularity: float = parameter(
        1.0, between(0.05, 20), "Above 1, shallower valleys part clusters. Below 1, close clusters join."
    )
    max_micro_clusters: int = parameter(
        _USUAL_NODES, integer(20, 3000), "The detail of the summary, until it grows."
    )
    growth_limit: Any = parameter(
        "auto",
        one_of("auto") | integer(20, 3000),
        "The summary grows to eight micro-clusters for each cluster, up to this many. 'auto' is 2,000, or no "
        "growth if `max_micro_clusters` is not the default.",
    )
    view: str = parameter(
        "auto",
        one_of("auto", "order", "density"),
        "'order' finds states that follow each other, and 'density' sources whose rows are mixed.",
    )
    rhythm: Any = parameter(
        "auto",
        one_of("auto", "off") | integer(4, 100_000),
        "In the view by order, 'auto' describes each reading that oscillates by how it does so. A number "
        "describes every reading so, over that many rows.",
    )
    window_size: int = parameter(1000, WINDOW_SIZES, "The rows between updates of the clusters.")

    @property
    def view_(self) -> str:
        """The view that gives the labels now: "order" or "density"."""
        engine = self.stream_.engine
        return "order" if isinstance(engine, TwoViews) and engine.regimes else "density"

    @property
    def oscillating_features_(self) -> Ints:
        """The indices of the features that are described by how they oscillate."""
        rhythm = self._rhythm
        return rhythm.readings.copy() if rhythm else np.zeros(0, np.int64)

    @property
    def rhythm_(self) -> int | None:
        """Over how many rows those features are described, or None if there are none."""
        rhythm = self._rhythm
        return round(rhythm.span) if rhythm else None

    @property
    def _rhythm(self) -> Rhythm | None:
        engine = self.stream_.engine
        return engine.rhythm if isinstance(engine, TwoViews) else None

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return HALF_LIFE_ROWS

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> TwoViews:
        n_nodes = settings["max_micro_clusters"]
        limit = settings["growth_limit"]
        if limit == "auto":
            limit = _MOST_NODES if n_nodes == _USUAL_NODES else n_nodes
        weights = settings["feature_weights"]
        muting = np.ones(n_dimensions)
        if weights:
            muting = np.maximum(np.median(weights) / np.resize(weights, n_dimensions), 1)
        rules, regime_rules = _rules_at(self._rules, self._regime_rules, settings["granularity"])
        return TwoViews(
            regime_rules=regime_rules,
            window_size=settings["window_size"],
            muting=muting,
            view=settings["view"],
            rhythm_setting=settings["rhythm"],
            rules=rules,
            fewest_nodes=n_nodes,
            most_nodes=max(limit, n_nodes),
            min_cluster_size=settings["min_cluster_size"],
            seed=settings["random_state"],
            memory=empty_memory(0, n_dimensions),
            space=Space(np.zeros(n_dimensions), np.ones(n_dimensions)),
        )

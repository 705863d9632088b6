"""The ACSC estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.engine import AntColony
from driftnest.algorithms.shared.epsilon import EPSILONS, EpsilonSearch
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import BOOLEAN, JOBS, documented, integer, one_of, parameter, positive
from driftnest.model.window import WINDOW_SIZES
from driftnest.tracking.summary import WindowSummary


@documented
@dataclass(eq=False, repr=False)
class ACSC(StreamClusterer):
    """Ant colony stream clustering.

    Each window of rows is clustered on its own: one pass finds rough clusters, and ants then move
    micro-clusters between them. Clusters keep their ids from one window to the next.

    {parameters}

    Attributes
    ----------
    epsilon_ : The radius in use.
    summaries_ : The summary of each window that the last call closed.

    See `StreamClusterer` for the methods and attributes that all estimators share.

    References
    ----------
    C. Fahy, S. Yang and M. Gongora, "Ant Colony Stream Clustering: A Fast Density Clustering
    Algorithm for Dynamic Data Streams", IEEE Transactions on Cybernetics 49(6), 2019.

    Examples
    --------
    >>> from driftnest import ACSC
    >>> ACSC(epsilon=1.0).fit([[0, 0], [0, 0.5], [9, 9], [9, 9.5], [50, 0]]).labels_.tolist()
    [0, 0, 1, 1, -1]
    """

    epsilon: float | str = parameter(
        "auto",
        EPSILONS,
        "The greatest mean distance from a row to its cluster, and the greatest radius of a micro-cluster, "
        "after scaling. 'auto' picks the value that separates clusters best, and checks it again "
        "as rows arrive.",
    )
    window_size: int = parameter(1000, WINDOW_SIZES, "The rows in each window.")
    sample_fraction: float = parameter(
        0.1, positive(1), "The size of the sample that stands for a cluster, as a share of the window."
    )
    sleep_max: int = parameter(
        3, integer(0, 1000), "How many failures in a row put an ant to sleep. 0 turns the ants off."
    )
    _: KW_ONLY
    min_cluster_size: float = parameter(2, positive(), "A cluster with less weight in a window is noise.")
    ants: str = parameter(
        "weighted",
        one_of("weighted", "literal"),
        "'weighted' counts the rows in a micro-cluster and measures between surfaces. 'literal' counts "
        "micro-clusters and measures between centers, as the paper's equations are printed.",
    )
    deterministic: bool = parameter(False, BOOLEAN, "Let ants pick and drop by a fixed rule, not by chance.")
    pick_threshold: float = parameter(
        0.5,
        positive(1),
        "A deterministic ant picks up a micro-cluster that reaches less than this share of a sample.",
    )

    n_jobs: int | None = parameter(
        None,
        JOBS,
        "The threads that share the windows of one call, or -1 for all cores. Results stay the same.",
    )

    @property
    def epsilon_(self) -> float:
        return self.stream_.engine.epsilon

    @property
    def summaries_(self) -> list[WindowSummary]:
        return [
            WindowSummary(first_row, n_rows, epsilon, self._as_micro_clusters(summary))
            for first_row, n_rows, epsilon, summary in self.stream_.outcome.windows
        ]

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> AntColony:
        is_auto = settings["epsilon"] == "auto"
        epsilon = 0.0 if is_auto else settings["epsilon"]
        rules = AntRules(
            epsilon,
            1,
            settings["sleep_max"],
            settings["ants"] == "literal",
            settings["deterministic"],
            settings["pick_threshold"],
        )
        return AntColony(
            rules,
            settings["sample_fraction"],
            settings["min_cluster_size"],
            settings["random_state"],
            EpsilonSearch() if is_auto else None,
            epsilon=epsilon,
        )

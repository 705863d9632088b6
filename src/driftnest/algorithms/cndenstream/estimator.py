"""The CNDenStream estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np

from driftnest.algorithms.cndenstream.engine import NetworkEngine
from driftnest.algorithms.cndenstream.graph import new_graph
from driftnest.algorithms.shared.fading_estimator import FadingClusterer
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.fading import FREE, POTENTIAL
from driftnest.model.parameters import documented, integer, one_of, parameter, positive


@dataclass(frozen=True, eq=False)
class Network:
    """The network of potential micro-clusters. Every node is a position in `micro_clusters_`.

    Attributes
    ----------
    nodes : The micro-clusters in the network.
    components : A number for each node's connected component.
    links : One row for each link: the node that owns it, and the node that it leads to.
    lengths : Each link's length in scaled units, as last measured.
    joins : Whether each link passes the rule that puts its nodes in one cluster.
    """

    nodes: Ints
    components: Ints
    links: Ints
    lengths: Floats
    joins: Flags


@documented
@dataclass(eq=False, repr=False)
class CNDenStream(FadingClusterer):
    """Fading micro-clusters in a network, whose components are the clusters after every row.

    The paper's settings are ``epsilon=0.02, mu=1, beta=0.2, half_life=400, mutual_neighbors=None,
    max_link_length=None``, on features scaled to [0, 1].

    {parameters}

    Attributes
    ----------
    epsilon_ : The radius in use.
    network_ : The nodes and links.

    See `StreamClusterer` for the methods and attributes that all estimators share.

    References
    ----------
    J. P. Barddal, H. M. Gomes and F. Enembreck, "A Complex Network-Based Anytime Data Stream
    Clustering Algorithm", International Conference on Neural Information Processing, 2015.

    Examples
    --------
    >>> from driftnest import CNDenStream
    >>> CNDenStream(epsilon=1.0).fit([[0, 0], [9, 9]] * 20).predict([[0.2, 0], [9, 9], [50, 0]]).tolist()
    [0, 1, -1]
    """

    n_neighbors: int = parameter(4, integer(1, 100), "The links that each node keeps: k in the paper.")
    _: KW_ONLY
    mutual_neighbors: int | None = parameter(
        2,
        integer(1, 100) | one_of(None),
        "Join two nodes into one cluster only if each is among this many of the other's nearest neighbors.",
    )
    max_link_length: float | None = parameter(
        2.0,
        positive(1e6) | one_of(None),
        "Join two nodes only if their link is at most this many times epsilon.",
    )

    @property
    def network_(self) -> Network:
        engine = cast(NetworkEngine, self.stream_.engine)
        kinds = engine.micro.slots["kind"]
        graph = engine.graph
        positions = np.cumsum(kinds != FREE) - 1
        present = np.flatnonzero(graph.links["target"] >= 0)
        links = graph.links[present]
        return Network(
            positions[kinds == POTENTIAL],
            np.unique(graph.nodes["component"][kinds == POTENTIAL], return_inverse=True)[1],
            positions[np.column_stack([present // len(graph.chosen), links["target"]])],
            links["length"].copy(),
            links["joins"].astype(bool),
        )

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> NetworkEngine:
        shared = self._engine_fields(settings, n_dimensions)
        graph = new_graph(len(shared["micro"].slots), n_dimensions, settings["n_neighbors"])
        return NetworkEngine(
            **shared,
            graph=graph,
            mutual=settings["mutual_neighbors"] or 0,
            max_link_length=settings["max_link_length"],
        )

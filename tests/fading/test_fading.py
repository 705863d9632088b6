import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from driftnest import CNDenStream, DenStream, DriftnestWarning
from driftnest.algorithms.cndenstream import graph as graphs
from driftnest.algorithms.cndenstream.wiring import rewire
from driftnest.datasets import drifting_rbf
from driftnest.kernels import fading
from driftnest.kernels.jit import kernel
from tests.fading import reference
from tests.support import A, B, C, agreement, blobs, feed

SETTINGS = {"epsilon": 0.02, "half_life": 64, "window_size": 1}


def restless(n_rows, seed):
    return drifting_rbf(n_rows, spread=0.04, change_every=n_rows // 6, noise=0.1, seed=seed).arrays()[0]


def run_both(ours, plain, seed):
    rows = restless(900, seed)
    plain.micro.append(reference.Micro(1.0, rows[0]))
    for row in rows[1:]:
        plain.learn(row)
    micro = ours.partial_fit(rows).micro_clusters_
    twins = [plain.micro[at] for at in cdist(micro.centers, [each.mean for each in plain.micro]).argmin(1)]
    assert len(set(twins)) == len(plain.micro) == len(micro) > 10
    np.testing.assert_allclose(micro.centers, [each.mean for each in twins])
    np.testing.assert_allclose(micro.weights, [each.weight for each in twins])
    np.testing.assert_allclose(micro.radii**2, [each.square for each in twins], atol=1e-9)
    return twins


@pytest.mark.parametrize("seed", range(3))
def test_denstream_matches_the_plain_version(seed):
    run_both(DenStream(**SETTINGS), reference.DenStream(0.02, 2.0, 64), seed)


@pytest.mark.parametrize("seed", range(3))
def test_cndenstream_matches_the_plain_version(seed):
    ours, plain = (
        CNDenStream(**SETTINGS),
        reference.CNDenStream(4, epsilon=0.02, least_weight=2.0, half_life=64),
    )
    twins = run_both(ours, plain, seed)
    links = {(twins[owner], twins[target]) for owner, target in ours.network_.links}
    assert links == {(owner, target) for owner, targets in plain.links.items() for target in targets}


@kernel
def wire_and_rewire(micro, graph, targets, nodes):
    for node in range(len(targets)):
        for place in range(2):
            graph.chosen[place] = targets[node, place]
        graphs.replace_links(graph, node, targets.shape[1])
    return rewire(micro, graph, nodes[0], nodes[1])


def test_the_papers_rewiring_example():
    # Nodes 1 to 4 are slots 0 to 3. Node 4 is two hops from node 1, and closer than node 3.
    micro, graph = fading.new_fading_set(4, np.zeros(2), np.ones(2)), graphs.new_graph(16, 2, 2)
    micro.centers[:4], micro.state["n_potential"] = [(0, 0), (1, 0), (0, 3), (2, 0)], 4
    assert wire_and_rewire(micro, graph, np.array([(1, 2), (0, 3), (0, 1), (1, 2)]), np.array([0, -1]))
    assert graph.links["target"][:2].tolist() == [1, 3]
    assert graph.links["length"][:2].tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:epsilon looks too small")
@given(
    seed=st.integers(0, 99),
    k=st.integers(1, 5),
    mutual=st.sampled_from([None, 1, 2, 5]),
    longest=st.sampled_from([None, 2.0]),
)
def test_after_any_row_links_are_alive_and_components_are_fresh(seed, k, mutual, longest):
    model = CNDenStream(
        0.02, k, mutual_neighbors=mutual, max_link_length=longest, half_life=40, window_size=50
    )
    for row in restless(240, seed)[:, None]:
        network, size = model.partial_fit(row).network_, len(model.micro_clusters_)
        graph, kinds = model.stream_.engine.graph, model.stream_.engine.micro.slots["kind"]
        present = np.flatnonzero(graph.links["target"] >= 0)
        assert (kinds[[*graph.links["target"][present], *present // k]] == fading.POTENTIAL).all()
        ranks = dict(zip(map(tuple, network.links.tolist()), present % k, strict=True))
        joins = [
            length <= 0.02 * (longest or np.inf)
            and (not mutual or max(rank, ranks.get((target, owner), mutual)) < mutual)
            for ((owner, target), rank), length in zip(ranks.items(), network.lengths, strict=True)
        ]
        assert network.joins.tolist() == joins
        edges = coo_array((np.ones(sum(joins)), tuple(network.links[network.joins].T)), shape=(size, size))
        fresh = connected_components(edges, directed=False)[1][network.nodes]
        assert (
            len(set(zip(fresh, network.components, strict=True)))
            == len(set(fresh))
            == len(set(network.components))
        )


def test_clusters_that_drift_together_merge_with_no_new_node():
    rows, truth = blobs([A, (5, 0)], 12_000, spread=0.05)
    rows[truth == 1, 0] -= np.minimum(np.flatnonzero(truth == 1) / 2000, 3.5)
    model, events = CNDenStream(1.0, half_life=100, window_size=100), []
    model.partial_fit(rows[:100])
    for start in range(100, 12_000, 100):
        events += model.partial_fit(rows[start : start + 100]).events_
        assert len(model.micro_clusters_) == 2
    assert [event.kind for event in events if event.row > 100] == ["merge"]
    assert len(model.clusters_) == 1


def test_a_new_cluster_shows_without_a_refresh_and_keeps_that_id():
    model = CNDenStream(1.0).partial_fit(blobs([A, B], 1000)[0])
    early = model.partial_fit([C] * 20).labels_
    assert early[0] == -1
    assert early[-1] not in (-1, *model.predict([A, B]))
    feed(model, blobs([A, B, C], 3000)[0])
    assert model.predict([C])[0] == early[-1]


def test_the_papers_settings_find_separate_clusters():
    rows, truth = drifting_rbf(6000, spread=0.03, changes=()).arrays()
    model = CNDenStream(0.02, mu=1, beta=0.2, half_life=400, mutual_neighbors=None, max_link_length=None)
    assert agreement(model.partial_fit(rows).labels_[1000:], truth[1000:]) > 0.6


@pytest.mark.parametrize("estimator", [DenStream, CNDenStream])
def test_the_cap_holds_and_warns_once(estimator):
    model = estimator(0.02, max_micro_clusters=50)
    with pytest.warns(DriftnestWarning, match="cap on micro-clusters") as caught:
        feed(model, np.random.default_rng(0).random((5000, 2)))
    assert len(caught) == 1
    assert len(model.micro_clusters_) <= 50


@pytest.mark.parametrize("estimator", [DenStream, CNDenStream])
def test_equal_times_do_not_fade_and_a_late_row_counts_as_the_latest(estimator):
    def weight(times):
        model = estimator(1.0, half_life=10, window_size=10).partial_fit([A] * 30, timestamps=times)
        return model.micro_clusters_.weights.sum()

    assert weight([5] * 30) == 30
    assert weight([0] * 20 + [10] + [3] * 9) == pytest.approx(20)

"""Each compiled step against a plain version, or against what it must conserve."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import power_divergence

from driftnest import AutoStream
from driftnest.algorithms.autostream.density import find_basins, valley_evidence
from driftnest.algorithms.autostream.memory import build_index, empty_memory, find_holders
from driftnest.algorithms.autostream.network import N_NEIGHBORS, link
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.compiler import KernelCompiler
from driftnest.tracking.summary import Space
from tests.autostream import reference


@numba.njit(pipeline_class=KernelCompiler)
def steps(memory, space, points, rules):
    network = link(build_index(memory, space, 1.0))
    return (
        find_holders(build_index(memory, space, 0.5), points)[0],
        network,
        find_basins(memory.nodes, network, rules, 0.0),
    )


@given(n_nodes=st.integers(2, 70), n_features=st.integers(1, 20), seed=st.integers(0, 999))
def test_holders_links_and_densities_match_the_plain_version(n_nodes, n_features, seed):
    random, rules = np.random.default_rng(seed), Rules()
    memory, space = empty_memory(n_nodes, n_features), Space(np.zeros(n_features), np.ones(n_features))
    memory.means[:] = random.normal(size=memory.means.shape)
    memory.variances[:] = random.exponential(0.01, memory.means.shape)
    memory.nodes["share"], memory.nodes["exposure"] = random.dirichlet(np.ones(n_nodes)), 1000
    squares, points = memory.variances.sum(axis=1), random.normal(size=(23, n_features)).astype("f4")

    found, network, (sites, _, basins, n_basins) = steps(memory, space, points, rules)
    assert found.tolist() == reference.holders(points, memory.means, squares, 0.5)
    assert network.neighbors.tolist() == reference.neighbors(memory.means, squares, N_NEIGHBORS)
    expected = reference.densities(memory.means, squares, memory.nodes["share"], N_NEIGHBORS, rules)
    np.testing.assert_allclose(sites["density"], expected, rtol=1e-3)
    assert set(basins) == set(range(n_basins))


def test_the_evidence_for_a_valley_is_a_likelihood_ratio_test():
    # 80 rows in an area of 2, against 30 rows in an area of 3.
    deviance = power_divergence([80, 30], [44, 66], lambda_="log-likelihood").statistic
    assert valley_evidence(40.0, 80.0, 10.0, 3.0, 0.0) == pytest.approx(np.sqrt(deviance))


def test_absorbing_and_thinning_keep_the_moments_of_the_rows():
    rows = np.random.default_rng(0).exponential(size=(1000, 3))
    engine = AutoStream(half_life=1e15, max_micro_clusters=20).partial_fit(rows).stream_.engine
    weights, means, variances, *_ = engine.current
    assert len(weights) <= 20
    assert weights.sum() == pytest.approx(1000)
    np.testing.assert_allclose(weights @ means / 1000, rows.mean(axis=0))
    np.testing.assert_allclose(weights @ (variances + means**2) / 1000, (rows**2).mean(axis=0))

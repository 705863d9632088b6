import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import silhouette_score

from driftnest import metrics
from tests.support import SHARED, blobs, needs_shared


@needs_shared
def test_cmm_and_its_parts_match_moa():
    cases = [json.loads(path.read_text()) for path in (SHARED / "cmm_cases").glob("*.json")]
    assert cases
    for case in cases:
        parts = metrics.cmm_parts(case["points"], case["truth"], case["found"], case["weights"])
        expected = [case["expected"][name] for name in ("CMM", "CMM Missed", "CMM Misplaced", "CMM Noise")]
        assert parts == pytest.approx(expected, abs=1e-6)


def test_cmm_charges_a_missed_row_and_a_cluster_of_noise():
    square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert metrics.cmm(square, [0] * 4, [5, 5, 5, -1]) == pytest.approx(1 - (1 - 1 / math.e) / 4)
    assert metrics.cmm_parts([*square, [9, 9]], [0, 0, 0, 0, -1], [0, 0, 0, 0, 1]) == (0.8, 1, 1, 0)
    assert metrics.cmm(square, [0] * 4, [5, 5, 5, -1], metrics.age_weights([0, 0, 0, 1e4], 10)) == 1


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 2), st.integers(-1, 2)), min_size=1, max_size=20)
)
def test_cmm_lies_between_0_and_1_and_is_1_for_the_truth(cells):
    places, truth, found = np.transpose(cells)
    assert all(-1e-12 <= part <= 1 for part in metrics.cmm_parts(places[:, None], truth, found))
    assert metrics.cmm(places[:, None], truth, truth) == 1


def test_the_silhouette_is_scikit_learns_and_noise_scores_0():
    rows, truth = blobs(n_rows=200, spread=2)
    assert metrics.silhouette(rows, truth) == pytest.approx(silhouette_score(rows, truth))
    doubled = metrics.silhouette(np.vstack([rows, rows]), np.append(truth, np.full(200, -1)))
    assert doubled == pytest.approx(silhouette_score(rows, truth) / 2)
    assert metrics.silhouette(rows, np.zeros(200)) == 0


def test_id_stability_counts_the_rows_of_classes_that_keep_their_id():
    truth = list("aaab" * 3)
    assert metrics.id_stability(truth, [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 2], 4) == 7 / 8
    assert metrics.id_stability(truth, [-1] * 4 + [0, 0, 0, 1] + [-1] * 4, 4) == 0
    assert math.isnan(metrics.id_stability(truth, [0] * 12))


def test_mutual_information_ignores_names_and_chance():
    assert metrics.adjusted_mutual_information(list("aabb"), [7, 7, -1, -1]) == 1
    random = np.random.default_rng(0)
    assert abs(metrics.adjusted_mutual_information(*random.integers(20, size=(2, 1000)))) < 0.02

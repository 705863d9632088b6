import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, rand_score

from driftnest.metrics import adjusted_rand_index, f_measure, purity, rand_index


def labelings(table):
    cells = [
        (kind, cluster)
        for cluster, row in enumerate(table)
        for kind, count in enumerate(row)
        for _ in range(count)
    ]
    return np.transpose(cells)


@pytest.mark.parametrize(
    ("table", "printed", "by_cluster"),
    [
        ([[841, 0], [48, 0], [31, 2], [78, 0]], (0.98, 0.51, 0.72), 0.30),
        ([[857, 0], [70, 0], [1, 2], [70, 0]], (0.92, 0.86, 0.75), 0.50),
    ],
    ids=["table X", "table XI"],
)
def test_the_worked_tables_of_the_acsc_paper(table, printed, by_cluster):
    truth, found = labelings(table)
    assert (purity(truth, found), f_measure(truth, found), rand_index(truth, found)) == pytest.approx(
        printed, abs=0.01
    )
    assert f_measure(truth, found, by="cluster") == pytest.approx(by_cluster, abs=0.01)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-1, 3)), min_size=1, max_size=40))
def test_pair_scores_are_scikit_learns(pairs):
    truth, found = zip(*pairs, strict=True)
    assert adjusted_rand_index(truth, found) == pytest.approx(adjusted_rand_score(truth, found))
    assert rand_index(truth, found, noise="cluster") == pytest.approx(rand_score(truth, found))


def test_each_noise_row_is_its_own_cluster():
    truth, found = ["a", "b", "a", "b"], [0, 0, -1, -1]
    assert purity(truth, found) == pytest.approx(2.5 / 3)
    assert purity(truth, found, noise="cluster") == 0.5


def test_labelings_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="of one length"):
        purity([1, 2], [1])

import numpy as np
import pytest
import scikit_posthocs
from river.cluster import DBSTREAM
from scipy import stats
from sklearn.cluster import MiniBatchKMeans

from driftnest import ACSC, InputError
from driftnest.evaluation import evaluate, rank_test, wilcoxon
from tests.support import blobs


@pytest.mark.parametrize("protocol", ["window", "test-then-train"])
@pytest.mark.parametrize(
    "make",
    [lambda: ACSC(2.0, 200), lambda: MiniBatchKMeans(3, random_state=0), lambda: DBSTREAM(2.0)],
    ids=["driftnest", "scikit-learn", "River"],
)
def test_any_stream_clusterer_can_be_scored(make, protocol):
    result = evaluate(make(), *blobs(n_rows=1100), protocol=protocol, window_size=200)
    assert result.first_rows.tolist() == [0, 200, 400, 600, 800]
    assert result.windows["ari"][1:].min() > 0.95
    assert len(result.labels) == 1100
    assert min(result.cpu_seconds, result.peak_megabytes, result.ram_hours) > 0


def test_test_then_train_cannot_see_a_cluster_before_it_is_learned():
    rows = np.vstack([blobs([(0, 0)], 200)[0], blobs([(9, 9)], 200)[0]])
    noise = {
        protocol: evaluate(ACSC(2.0, 200), rows, protocol=protocol, window_size=200).windows["noise"][1]
        for protocol in ("window", "test-then-train")
    }
    assert noise == {"window": 0, "test-then-train": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "holdout"}, "protocol"),
        ({"measures": "ari"}, "needs true classes"),
        ({"y": [1]}, "one class"),
    ],
)
def test_a_bad_evaluation_is_refused_before_any_learning(options, message):
    model = ACSC()
    with pytest.raises(InputError, match=message):
        evaluate(model, blobs()[0], **options)
    assert not hasattr(model, "labels_")


def test_ranks_agree_with_scipy_and_scikit_posthocs():
    scores = (np.random.default_rng(0).random((14, 4)) + np.array([0.5, 0.2, 0, 0])).round(1)
    ranking = rank_test(dict(zip("abcd", scores.T, strict=True)))
    assert ranking.p_value == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    np.testing.assert_allclose(
        ranking.pair_p_values, scikit_posthocs.posthoc_nemenyi_friedman(scores), atol=1e-9
    )
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)  # Demsar's example.
    assert min(ranking.ranks, key=ranking.ranks.get) == "a"


def test_wilcoxon_takes_one_published_figure():
    assert wilcoxon([0.91, 0.92, 0.93, 0.94, 0.95, 0.96], 0.9) == pytest.approx(2 / 2**6)
    assert wilcoxon([0.9] * 6, 0.9) == 1

"""What every algorithm promises on streams as people have them."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftnest import AutoStream, datasets, load
from tests.support import agreement, blobs, check_event_grammar, saved_bytes, state_of, vibrations

SEEDS = st.integers(0, 999)
STREAMS = st.builds(
    datasets.machine,
    st.integers(500, 6000),
    stay=st.integers(20, 900),
    step=st.sampled_from([0, 1.0]),
    seed=SEEDS,
) | st.builds(
    datasets.drifting_rbf, st.integers(500, 6000), change_every=st.just(400), noise=st.just(0.05), seed=SEEDS
)


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
@given(STREAMS, st.sampled_from([100, 400]))
@settings(max_examples=15)
def test_the_events_account_for_the_labels(estimator, stream, window_size):
    rows, model = stream.arrays()[0], estimator(scale="auto", window_size=window_size)
    labels, events, dead, latest = [], [], {}, {}
    for part in np.split(rows, range(window_size, len(rows), window_size)):
        found, raised = model.partial_fit(part).labels_, model.events_
        if len(part) < window_size or sum(map(len, labels)) + len(part) == len(rows):
            raised = raised + model.flush().events_
            found = model.labels_ if len(part) < window_size else found
        labels.append(found)
        events += raised
        dead = {cluster: n_rows + np.count_nonzero(found == cluster) for cluster, n_rows in dead.items()}
        for event in raised:
            assert (event.profile is not None) == (event.kind in ("birth", "return"))
            for cluster in event.cluster, *event.related:
                assert event.row >= latest.get(cluster, 0)
                latest[cluster] = event.row
                dead.pop(cluster, None)
            dead |= {event.cluster: 0} if event.kind == "death" else {}
    check_event_grammar(events)
    assert max(dead.values(), default=0) < 20
    assert (~np.isin(np.concatenate(labels), [-1, *latest])).mean() < 0.01


def test_an_oscillating_stream_gives_the_same_results_across_cuts_and_saves():
    rows = vibrations([0, 0, 1, 0, 2], stay=1500)
    whole = AutoStream(alerts=True)
    labels, scores = whole.predict_and_learn(rows)
    assert any(alert.oscillations for alert in whole.alerts_)
    model = AutoStream(alerts=True)
    found = []
    alerts = []
    for part in np.split(rows, [1, 700, 2999, 3000, 3001, *range(3005, 3100, 7), 6010, 6020]):
        found.append(model.predict_and_learn(part))
        alerts += model.alerts_
        model = load(io.BytesIO(saved_bytes(model)))
    np.testing.assert_array_equal(np.hstack(found), [labels, scores])
    assert alerts == whole.alerts_
    assert state_of(model) == state_of(whole)


def test_a_model_knows_the_clusters_that_are_long_gone(estimator):
    rows, truth = blobs([(0, 0), (0, 30), (40, 0)], 45_000)
    rows = rows[truth.argsort(kind="stable")]
    model = estimator(**{"epsilon": 2.0} if hasattr(estimator, "epsilon") else {"scale": "auto"}).fit(rows)
    found = model.predict(rows)
    assert (found == -1).mean() < 0.08
    assert agreement(found, model.labels_) > 0.7
    assert model.predict([(40, 30)])[0] == -1


@pytest.mark.parametrize("n_codes", [5, 300])
def test_a_fault_code_hides_no_column(estimator, n_codes):
    rows, _ = blobs([(0, 0), (10, 0), (20, 0)], 6000)
    clean = estimator(scale="auto").fit(rows).scale_
    rows[1500 : 1500 + n_codes, 0] = -9999
    np.testing.assert_allclose(estimator(scale="auto").fit(rows).scale_, clean, rtol=0.05)


def test_a_heavy_tail_crushes_no_small_values(estimator):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=5000)
    sizes = np.array([60, 3000, 1e6])[truth] * random.lognormal(0, 0.1, 5000)
    model = estimator(scale="auto").fit(np.column_stack([sizes, truth // 2 + random.normal(0, 0.03, 5000)]))
    assert agreement(model.labels_[1000:], truth[1000:]) > 0.9
    assert np.isfinite(model.knees_).tolist() == [True, False]
    heaviest = sorted(model.clusters_.values(), key=lambda cluster: -cluster.weight)[:3]
    np.testing.assert_allclose(sorted(each.center[0] for each in heaviest), [60, 3000, 1e6], rtol=0.05)


@pytest.mark.parametrize("immediate", [False, True])
def test_a_column_that_wakes_late_gives_the_same_results_in_any_calls(estimator, immediate):
    rows = np.column_stack([blobs(n_rows=3000)[0], np.zeros(3000)])
    rows[1500::40, 2] = np.random.default_rng(0).lognormal(5, 2, 38)
    whole, parts = (estimator(scale="auto", window_size=200) for _ in range(2))
    learn = (
        (lambda model, part: model.predict_and_learn(part)[1])
        if immediate
        else (lambda model, part: model.partial_fit(part).labels_)
    )
    found = np.concatenate([learn(parts, part) for part in np.split(rows, 15)])
    np.testing.assert_array_equal(found, learn(whole, rows))
    assert state_of(parts) == state_of(whole)
    assert np.isfinite(whole.knees_[2])

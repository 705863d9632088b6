import numpy as np
import pytest

from driftnest.datasets import drifting_rbf, gaussians, mixed_densities, random_rbf, scripted, shapes
from tests.support import check_event_grammar


@pytest.mark.parametrize("make", [drifting_rbf, shapes, mixed_densities, gaussians, random_rbf])
def test_rows_depend_on_the_seed_and_not_on_the_batch_size(make):
    rows, labels = make(2500, noise=0.1, seed=3).arrays()
    batches = list(make(2500, noise=0.1, seed=3).batches(700))
    assert [len(batch) for batch, _ in batches] == [700, 700, 700, 400]
    np.testing.assert_array_equal(np.vstack([batch for batch, _ in batches]), rows)
    assert not np.array_equal(make(2500, noise=0.1, seed=4).arrays()[0], rows)
    assert np.mean(labels == -1) == pytest.approx(0.1, abs=0.03)


def test_a_stream_is_lazy():
    assert next(iter(shapes(10**15)))[0].shape == (1000, 2)


@pytest.mark.parametrize("n_features", [1, 2, 8])
def test_the_true_events_match_the_labels(n_features):
    stream = drifting_rbf(40_000, n_features=n_features, change_every=3000)
    rows, labels = stream.arrays()
    assert rows.shape == (40_000, n_features)
    for row in range(2500, 40_000, 3000):
        assert set(labels[row : row + 400]) == check_event_grammar(
            [event for event in stream.events if event.row <= row]
        )


def test_the_script_has_one_change_of_each_kind():
    assert [event.kind for event in scripted().events if event.row] == [
        "birth",
        "split",
        "merge",
        "death",
        "return",
    ]

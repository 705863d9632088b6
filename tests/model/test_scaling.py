import numpy as np
import pytest

from driftnest import ACSC
from driftnest.model import scaling

ROWS = np.random.default_rng(0).normal([0, 1e9, 3], [1, 50, 0], (5000, 3))


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (None, [1, 1]),
        ((0, [2, 4, 1]), [2, 4]),
        ("range", np.ptp(ROWS, axis=0)[:2]),
        ("standard", ROWS.std(axis=0)[:2]),
        ("robust", np.subtract(*np.quantile(ROWS, [0.75, 0.25], axis=0))[:2]),
    ],
)
def test_the_learned_scale_is_that_of_all_the_rows(scale, expected):
    tolerance = 0.02 if scale == "robust" else 1e-6
    np.testing.assert_allclose(ACSC(scale=scale).partial_fit(ROWS).scale_, [*expected, 1], rtol=tolerance)


def test_weights_apply_after_scaling_and_unscaled_features_are_left():
    model = ACSC(scale="range", feature_weights=[2, 4, 1], unscaled_features=[1]).partial_fit(ROWS)
    np.testing.assert_allclose(model.scale_, [np.ptp(ROWS[:, 0]) / 2, 0.25, 1])


def test_a_burst_of_spikes_is_forgotten(monkeypatch):
    monkeypatch.setattr(scaling, "ERA_ROWS", 4000)
    model = ACSC(scale="range").partial_fit(ROWS[:1000] * [1e6, 1, 1])
    assert model.partial_fit(ROWS).scale_[0] > 1e6
    assert model.partial_fit(ROWS).scale_[0] < 10

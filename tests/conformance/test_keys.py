"""What a model for each key, and a fleet, promise with every estimator."""

import io

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, FleetClusterer, InputError, KeyedClusterer
from tests.conformance.test_interruptions import each_interruption
from tests.support import saved_bytes

KEYS = np.arange(600) % 2 + np.arange(600) // 200


@pytest.fixture(params=[KeyedClusterer, FleetClusterer])
def kind(request):
    return request.param


@pytest.fixture
def new(kind, member):
    return lambda: kind(member.new(window_size=50, alerts=True), max_idle=60)


def test_cutting_and_saving_change_no_label(new, member):
    rows = member.restless(600)
    whole = new().partial_fit(rows, KEYS)
    model = new()
    labels = []
    for part in np.split(np.arange(600), [1, 49, 50, 333]):
        labels += model.partial_fit(rows[part], KEYS[part]).labels_.tolist()
        model = driftnest.load(io.BytesIO(saved_bytes(model)))
    assert labels == whole.labels_.tolist()
    assert max(labels) >= 0


def test_asking_changes_nothing(new, member):
    rows = member.restless(600)
    model = new().partial_fit(rows, KEYS)
    before = saved_bytes(model)
    model.predict(rows, KEYS + 1)
    model.outlier_score(rows, KEYS)
    assert len(model.to_frame()) >= model.n_clusters_ > 0
    assert saved_bytes(model) == before


@pytest.mark.parametrize("n_rows", [0, 250])
def test_a_refused_call_changes_nothing(new, member, n_rows):
    rows = member.restless(600)
    model = new()
    if n_rows:
        model.partial_fit(rows[:n_rows], KEYS[:n_rows])
    before = saved_bytes(model)
    with pytest.raises(InputError, match="one value for each"):
        model.partial_fit(rows, KEYS[:5])
    assert saved_bytes(model) == before


def test_a_refused_frame_leaves_no_category_behind(kind):
    frame = pd.DataFrame({"x": np.sin(np.arange(600)), "state": ["on", "off"] * 300})
    model = kind(AutoStream()).partial_fit(frame, KEYS)
    before = saved_bytes(model)
    with pytest.raises(InputError, match="one value for each"):
        model.partial_fit(frame.assign(state="broken"), KEYS[:5])
    assert saved_bytes(model) == before


def test_an_interrupted_call_happens_wholly_or_not_at_all(new, member):
    def learn(model):
        return model.partial_fit(rows[250:], KEYS[250:])

    rows = member.restless(600)
    start = new().partial_fit(rows[:250], KEYS[:250])
    before = saved_bytes(start)
    after = saved_bytes(learn(driftnest.load(io.BytesIO(before))))
    for model in each_interruption(start, learn, 8):
        if model.n_rows_seen_ == 250:
            assert saved_bytes(model) == before
            learn(model)
        assert saved_bytes(model) == after


def test_an_interrupted_flush_happens_wholly_or_not_at_all(kind):
    rows = np.random.default_rng(0).normal(size=(330, 2))
    model = kind(AutoStream(window_size=50, alerts=True)).partial_fit(rows, KEYS[:330])
    found = set(map(saved_bytes, each_interruption(model, lambda model: model.flush())))
    assert found == {saved_bytes(model), saved_bytes(model.flush())}

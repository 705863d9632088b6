"""After any exception, a model is as it was at some row, and goes on from there."""

import contextlib
import io
import itertools
import signal
import sys
import threading

import numpy as np
import pytest

import driftnest
from driftnest import ACSC, AutoStream, KeyedClusterer
from driftnest.datasets import drifting_rbf
from driftnest.kernels.interrupts import uninterrupted
from driftnest.model.keyed.learner import KeyedLearner
from tests.support import saved_bytes, state_of, vibrations

ROWS = drifting_rbf(900, change_every=100, noise=0.05).arrays()[0]
KEYS = np.arange(900) % 2 + np.arange(900) // 300


@contextlib.contextmanager
def interrupted_at(step):
    """Raise at the given line that the package runs, as a signal's handler may. Yield a count of lines."""
    steps = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(steps) == step:
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"].startswith("driftnest.") else None

    sys.settrace(trace)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield steps
    finally:
        sys.settrace(None)


def each_interruption(model, call, n_trials=25):
    saved = saved_bytes(model)
    call(driftnest.load(io.BytesIO(saved)))  # Compiling must not be traced.
    copy = driftnest.load(io.BytesIO(saved))
    with interrupted_at(-1) as steps:
        call(copy)
    for step in np.unique(np.linspace(0, next(steps) - 1, n_trials, dtype=int)):
        copy = driftnest.load(io.BytesIO(saved))
        with interrupted_at(step):
            call(copy)
        yield copy


@pytest.mark.parametrize("stop", [131, 140, 900])
def test_an_interrupted_call_goes_on_exactly(member, stop):
    rows = member.restless(900)
    start, whole = member.new(window_size=50).partial_fit(rows[:130]), member.new(window_size=50)
    events = whole.partial_fit(rows[:130]).partial_fit(rows[130:]).events_
    reached = set()
    for model in each_interruption(start, lambda model: model.partial_fit(rows[130:stop])):
        reached.add(n_rows := model.n_rows_seen_)
        kept = list(model.events_) if n_rows > 130 else []
        assert n_rows == 130 or len(model.labels_) == n_rows - 130
        assert state_of(model) == state_of(member.new(window_size=50).partial_fit(rows[:n_rows]))
        assert kept + model.partial_fit(rows[n_rows:]).events_ == events
        assert state_of(model) == state_of(whole)
    assert {130, stop} <= reached


@pytest.mark.parametrize("stop", [1131, 1140, 1600])
def test_an_interrupted_call_goes_on_exactly_with_a_rhythm(stop):
    rows = vibrations([0, 1], stay=1200)
    start = AutoStream(window_size=250).partial_fit(rows[:1130])
    whole = AutoStream(window_size=250).partial_fit(rows)
    assert start.rhythm_
    for model in each_interruption(start, lambda model: model.partial_fit(rows[1130:stop]), 100):
        n_rows = model.n_rows_seen_
        assert state_of(model) == state_of(AutoStream(window_size=250).partial_fit(rows[:n_rows]))
        assert state_of(model.partial_fit(rows[n_rows:])) == state_of(whole)


def test_an_interrupted_flush_happens_wholly_or_not_at_all(member):
    rows = member.restless(900)
    model = member.new(window_size=50).partial_fit(rows[:330])
    found = set(map(state_of, each_interruption(model, lambda model: model.flush())))
    assert found == {state_of(model), state_of(model.flush())}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupted_keyed_call_happens_wholly_or_not_at_all(estimator, n_jobs, monkeypatch):
    def learn(keyed):
        keyed.n_jobs = n_jobs
        return keyed.partial_fit(ROWS[250:700], KEYS[250:700])

    keyed = KeyedClusterer(estimator(window_size=50), max_idle=60).partial_fit(ROWS[:250], KEYS[:250])
    before = saved_bytes(keyed)
    models = list(each_interruption(keyed, learn, 12)) if n_jobs == 1 else [keyed]
    if n_jobs > 1:
        with monkeypatch.context() as patch:
            patch.setattr(KeyedLearner, "_expire", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                learn(keyed)
    after = saved_bytes(learn(driftnest.load(io.BytesIO(before))))
    for model in models:
        assert saved_bytes(model) == {250: before, 700: after}[model.n_rows_seen_]


def test_ctrl_c_during_a_long_call_on_threads(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rows, model = drifting_rbf(3_000_000).arrays()[0], ACSC(window_size=200, n_jobs=2)
    model.partial_fit(rows[:1000])

    def press_ctrl_c():
        while model.n_rows_seen_ < 120_000:
            threading.Event().wait(0.005)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(rows[1000:])
    n_rows = model.n_rows_seen_
    assert 1000 < n_rows < len(rows)
    model.partial_fit(rows[n_rows : n_rows + 5000])
    assert state_of(model) == state_of(ACSC(window_size=200).partial_fit(rows[: n_rows + 5000]))


def test_ctrl_c_waits_until_a_driver_has_returned(request):
    before, steps = signal.signal(signal.SIGINT, signal.default_int_handler), []
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        uninterrupted(lambda: (signal.raise_signal(signal.SIGINT), steps.append("returned")))
    assert (steps, signal.getsignal(signal.SIGINT)) == (["returned"], signal.default_int_handler)


def test_any_handler_waits_until_a_driver_has_returned(request):
    def time_out(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, time_out)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, before))
    steps = []
    with pytest.raises(TimeoutError):
        uninterrupted(lambda: (signal.raise_signal(signal.SIGALRM), steps.append("returned")))
    assert (steps, signal.getsignal(signal.SIGALRM)) == (["returned"], time_out)

"""Alter one array or field of a saved file at a time, and go on with whatever loads.

It runs as a process of its own, since a wrong index that reaches a kernel would kill the tests.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import driftnest
from driftnest.api.algorithms import estimator_class
from driftnest.storage.container import Part, read_document, write_document
from tests.support import saved_bytes, subjects, vibrations

ROWS = driftnest.datasets.drifting_rbf(1400, change_every=150, noise=0.05).arrays()[0]
READINGS = driftnest.datasets.machine(1400, stay=150, tails=0.7, n_features=3).arrays()[0]
WAVES = vibrations([0, 1, 0, 2], stay=350, periods=(12, 12, 5))
KEYS = np.arange(len(ROWS)) % 2
NUMBERS = [-(10**9), -2, -1, 0, 1, 2, 3, 15, 16, 17, 99, 100, 10**4, 10**9]
REALS = [np.nan, np.inf, -np.inf, -1.0, 0.0, 1e-300, 1e30, 1e300]


def places(holder):
    """Yield everything that holds a value, with the value's key. Of a long list, a few places do."""
    for key in holder if isinstance(holder, dict) else range(min(len(holder), 3)):
        if isinstance(holder[key], Part):
            inner = holder[key].document()
            holder[key] = Part(lambda inner=inner: inner)
            yield from places(inner.content)
        elif isinstance(holder[key], dict | list):
            yield from places(holder[key])
        is_table = isinstance(holder[key], np.ndarray) and holder[key].dtype.names
        yield from [(holder, key)] * (2 * len(is_table) if is_table else 1)


def altered(value, random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    if isinstance(value, np.ndarray):
        if not value.size or random.random() < 0.2:
            return pick([value[:-1], np.concatenate([value, value]), value[None], value.view("u1"), None])
        value = value.copy()
        column = value[pick(value.dtype.names)] if value.dtype.names else value
        # Most slots are unused, and come last.
        place = np.unravel_index(random.integers(min(column.size, pick([8, 64, column.size]))), column.shape)
        column[place] = np.array(pick(REALS if column.dtype.kind == "f" else NUMBERS)).astype(column.dtype)
        return value
    if isinstance(value, int | float) and random.random() < 0.85:
        wrong = pick(
            [value + 1, value - 1, pick(NUMBERS), pick(REALS if isinstance(value, float) else NUMBERS)]
        )
        return wrong if np.isfinite(wrong) else {"float": str(wrong)}
    return pick([None, "text", 7, [], {}, value[1:] if isinstance(value, list) else [value]])


def model_case(name):
    keys = [KEYS] if name == "keyed" else []
    rows = {"regimes": READINGS, "rhythms": WAVES}.get(name, ROWS)
    model = estimator_class({"keyed": "acsc", "regimes": "auto", "rhythms": "auto"}.get(name, name))(
        window_size=100, scale="auto", alerts=name in ("keyed", "regimes", "rhythms")
    )
    model = driftnest.KeyedClusterer(model, max_idle=500) if keys else model

    def go_on(data):
        loaded = driftnest.load(io.BytesIO(data))
        loaded.partial_fit(rows[1050:], *[each[1050:] for each in keys]).flush()
        loaded.predict(rows, *keys)
        loaded._repr_html_()
        assert loaded.catalog_ is not None

    return saved_bytes(model.partial_fit(rows[:1050], *[each[:1050] for each in keys])), go_on


def fleet_case():
    rows, keys = np.random.default_rng(0).normal(50, 1, (1400, 3)), np.arange(1400) % 4
    rows[701:1200:4, 0] += 15
    model = driftnest.FleetClusterer(driftnest.AutoStream(window_size=100, scale="auto", alerts=True))

    def go_on(data):
        loaded = driftnest.load(io.BytesIO(data))
        loaded.partial_fit(rows[1050:] + [0, 20, 0] * (keys[1050:, None] == 2), keys[1050:]).flush()
        loaded.predict(rows, keys)
        assert None not in (loaded.catalog_, loaded.unlike_peers())

    return saved_bytes(model.partial_fit(rows[:1050], keys[:1050])), go_on


def text_case(encoder):
    texts = subjects(np.arange(500) // 7 % 3 + 3 * (np.arange(500) // 310))
    model = driftnest.TopicStream(encoder, window_size=100, alerts=True).partial_fit(texts[:350])

    def go_on(data):
        loaded = driftnest.load(io.BytesIO(data))
        loaded.partial_fit(texts[350:]).flush().predict(texts[:50])
        assert loaded.catalog_ is not None

    return saved_bytes(model), go_on


def checkpoint_case():
    options = {
        "checkpoint": "state",
        "report": "page.html",
        "alerts": "alerts.jsonl",
        "parameters": {"window_size": 100},
        "algorithm": "acsc",
    }
    np.save("first.npy", ROWS[:350])
    np.save("second.npy", ROWS[350:500])
    with contextlib.suppress(ZeroDivisionError):
        driftnest.run("first.npy", progress=lambda *_: 1 / 0, checkpoint_every=0, **options)

    def go_on(data):
        Path("state/checkpoint.dn").write_bytes(data)
        driftnest.run(["first.npy", "second.npy"], **options)

    return Path("state/checkpoint.dn").read_bytes(), go_on


def main(name, n_trials, seed):
    warnings.simplefilter("ignore")
    case = {"checkpoint": checkpoint_case, "fleet": fleet_case}.get(name)
    data, go_on = case() if case else (text_case if name in ("words", "log") else model_case)(name)
    document, random, n_refused = read_document(io.BytesIO(data)), np.random.default_rng(seed), 0
    targets = list(places(document.content))
    for trial in range(n_trials):
        holder, key = targets[trial % len(targets)]
        before, holder[key] = holder[key], altered(holder[key], random)
        print(trial, key, repr(holder[key])[:60], file=sys.stderr, flush=True)
        write_document(file := io.BytesIO(), document)
        holder[key] = before
        try:
            go_on(file.getvalue())
        except driftnest.InputError:  # Some changes make a sound file for other rows, or other options.
            n_refused += 1
    print(n_refused)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

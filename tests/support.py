"""Data and comparisons that several test files use."""

import contextlib
import http.server
import io
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir() and not os.environ.get("CI"), reason="the public data sets in ../shared are absent"
)
DRIFTNEST = sys.executable, "-m", "driftnest"
A, B, C = (0.0, 0.0), (10.0, 0.0), (0.0, 10.0)


def blobs(centers=(A, B, C), n_rows=3000, spread=0.3, seed=0, shares=None):
    random = np.random.default_rng(seed)
    truth = random.choice(len(centers), n_rows, p=shares)
    return random.normal(np.asarray(centers, float)[truth], spread), truth


def subjects(chosen, seed=0):
    """Return a short text on each chosen subject. Each subject has its own words, and all share some."""
    random = np.random.default_rng(seed)
    own, common = random.integers(12, size=(len(chosen), 5)), random.integers(300, size=(len(chosen), 3))
    return [
        " ".join([*(f"s{subject}w{word}" for word in words), *(f"any{word}" for word in others)])
        for subject, words, others in zip(chosen, own, common, strict=True)
    ]


def agreement(left, right):
    return adjusted_rand_score(left, right)


def vibrations(kinds, stay=3000, periods=(40, 40, 13)):
    """A wave that is usual in kind 0, 2.5 times as wide in 1, and faster in 2. The second column is noise."""
    kind = np.repeat(kinds, stay)
    wave = np.array([1, 2.5, 1])[kind] * np.sin((2 * np.pi / np.array(periods)[kind]).cumsum())
    return np.random.default_rng(0).normal(np.column_stack([wave, 0 * wave]), 0.15)


def saved_bytes(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def state_of(model):
    """Everything that the model has learned, without what the last call returned."""
    from driftnest.storage.files import write

    document, file = model.as_document(), io.BytesIO()
    write(file, document._replace(content=document.content["stream"] | {"outcome": None}))
    return file.getvalue()


def feed(model, rows, size=1000, times=None):
    """Return the labels and events of all the calls."""
    labels, events = [], []
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        model.partial_fit(rows[part], timestamps=None if times is None else times[part])
        labels.append(model.labels_)
        events += model.events_
    return np.concatenate(labels), events


def command(*arguments, **options):
    """Run the command. Only one that uses a pipe or options of its own needs a process."""
    if options or "-" in arguments:
        return command_as_process(*arguments, **options)
    from driftnest.cli import app, session

    with mock.patch.object(session.console, "_width", 160), mock.patch("gc.freeze"):
        done = CliRunner().invoke(
            app, list(map(str, arguments)), prog_name="driftnest", catch_exceptions=False
        )
    return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)


def command_as_process(*arguments, **options):
    return subprocess.run(
        [*DRIFTNEST, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, "COLUMNS": "160"},
        timeout=240,
        **options,
    )


def check_event_grammar(events):
    """Replay events, and fail if one names an id that is not alive, or reuses one."""
    alive, dead, used = set(), set(), set()
    for event in events:
        if event.kind == "birth":
            assert event.cluster not in used, event
            alive.add(event.cluster)
        elif event.kind == "return":
            assert event.cluster in dead, event
            dead.remove(event.cluster)
            alive.add(event.cluster)
        else:
            assert event.cluster in alive, event
        if event.kind == "death":
            alive.remove(event.cluster)
            dead.add(event.cluster)
        elif event.kind == "split":
            assert event.related, event
            assert not used & set(event.related), event
            alive |= set(event.related)
        elif event.kind == "merge":
            assert event.related, event
            assert set(event.related) <= alive - {event.cluster}, event
            alive -= set(event.related)
        used |= alive
    return alive


def needs_program(name):
    return pytest.mark.skipif(
        not find_program(name) and not os.environ.get("CI"), reason=f"{name} is not installed"
    )


def find_program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def started(*arguments, **options):
    """Run a process, and make sure that it ends with the block."""
    process = subprocess.Popen(list(map(str, arguments)), text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def webhook(statuses=(), headers=(), heard=None):
    """Answer with these statuses, and then with 200. Yield the URL, and the bodies that were taken."""
    taken, answers = [], itertools.chain(statuses, itertools.repeat(200))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"] or 0)), next(answers)
            if heard is not None:
                heard.append((time.monotonic(), self.path, self.headers))
            with contextlib.suppress(ValueError, OSError):  # The sender may have been killed.
                taken.extend([json.loads(body)] if status == 200 else [])
                self.send_response(status)
                for name, value in dict(headers).items():
                    self.send_header(name, value)
                self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook/s3cret,token", taken
        finally:
            server.shutdown()


def records(path):
    lines = Path(path).read_text(encoding="utf-8").split("\n")[:-1] if Path(path).exists() else []
    return list(map(json.loads, lines))


@contextlib.contextmanager
def running(*arguments, **options):
    """Call `run` in a thread, and stop it with the block. Yield its future."""
    import driftnest

    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield (future := pool.submit(driftnest.run, *arguments, stop=stop, **options))
        finally:
            stop.set()
            future.result(60)


def fleet_readings(n_keys, n_rows, faulty=(1, 3, 4), seed=0):
    """Machines that differ a little. Those that are faulty have the same fault, one after another."""
    random = np.random.default_rng(seed)
    values = random.normal([70, 30, 20], 1, (n_rows, n_keys, 3)) + random.normal(0, 0.5, (n_keys, 3))
    is_faulty = np.zeros((n_rows, n_keys), bool)
    for turn, key in enumerate(faulty):
        is_faulty[(start := int(n_rows * (0.35 + 0.2 * turn))) : start + max(25, n_rows // 10), key] = True
    values[is_faulty] += [12, -9, 0]
    return pd.DataFrame(values.reshape(-1, 3).round(3), columns=["heat", "load", "flow"]).assign(
        time=np.repeat(pd.date_range("2026-03-02", periods=n_rows, freq="min"), n_keys),
        machine=[f"m{key}" for key in range(n_keys)] * n_rows,
        is_faulty=is_faulty.ravel(),
    )

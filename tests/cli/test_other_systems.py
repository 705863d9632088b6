"""What Windows and macOS do otherwise, imitated here. Only Linux is really tested."""

import errno
import importlib
import io
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import driftnest
from driftnest import atomic
from driftnest.cli import signals
from driftnest.io.outputs import line_sinks
from tests.support import blobs


def test_a_file_that_a_reader_holds_is_replaced_once_it_is_free(tmp_path, monkeypatch):
    np.save(tmp_path / "in.npy", blobs()[0])
    replace, refusals = Path.replace, [PermissionError()] * 2

    def held(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held)
    driftnest.run(tmp_path / "in.npy", save_model=tmp_path / "model.dn")
    assert driftnest.load(tmp_path / "model.dn").n_rows_seen_ == 3000


def test_a_closed_pipe_on_windows_is_a_broken_pipe(monkeypatch):
    class Closed(io.BytesIO):
        def write(self, data):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(BrokenPipeError):
        line_sinks._write_all(Closed(), b"row")


def test_a_break_asks_for_a_stop(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(signal, "SIGBREAK", signal.SIGUSR1, raising=False)
        with importlib.reload(signals).Interruption() as interruption:
            signal.raise_signal(signal.SIGBREAK)
    importlib.reload(signals)
    assert interruption.stop.is_set()


def test_a_commit_on_macos_reaches_the_disk(monkeypatch):
    fcntl, calls = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    atomic.sync(7)
    assert calls == [(7, 51)]

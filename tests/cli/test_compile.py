"""Compiling happens once: in the first run, or ahead of time."""

import importlib
import pkgutil

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher

import driftnest
from tests.support import command, command_as_process


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Give processes an empty cache. Return a function that lists its files."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: {path.name for path in tmp_path.rglob("*.nbc")}


def all_kernels():
    for module in pkgutil.walk_packages(driftnest.__path__, "driftnest."):
        if not module.name.startswith(("driftnest.__main__", "driftnest.integrations")):
            for value in vars(importlib.import_module(module.name)).values():
                value = value if isinstance(value, Dispatcher) else getattr(value, "__wrapped__", None)
                if isinstance(value, Dispatcher):
                    yield value._cache.name


def test_after_a_first_run_mixed_rows_and_a_fleet_compile_nothing(tmp_path, compiled):
    random = np.random.default_rng(0)
    for name, stay in ("states", 500), ("mixed", 1):
        states = random.integers(4, size=4000 // stay).repeat(stay)
        frame = pd.DataFrame(random.normal(np.eye(4)[states] * 9), columns=list("abcd"))
        frame.assign(site=[f"s{row % 5}" for row in range(4000)]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    first = command_as_process("run", tmp_path / "states.csv", "--ignore", "site")
    assert first.stderr.count("Compiling") == 1
    files = compiled()
    for options in ("--ignore", "site"), ("--key", "site", "--fleet"):
        later = command_as_process("run", tmp_path / "mixed.csv", "--alerts", tmp_path / "a.jsonl", *options)
        assert (later.returncode, "Compiling" in later.stderr) == (0, False)
    assert compiled() == files


def test_the_command_compiles_every_kernel(compiled):
    done = command_as_process("compile")
    assert (done.returncode, done.stderr) == (0, "Compiled.\n")
    assert {name.rsplit(".", 2)[0] for name in compiled()} == set(all_kernels())


def test_a_wrong_algorithm_is_refused():
    done = command("compile", "kmeans")
    assert (done.returncode, "no algorithm 'kmeans'" in done.stderr) == (2, True)


def test_a_cache_that_cannot_be_written_is_an_error(tmp_path, compiled):
    (tmp_path / "cache").write_text("a file")
    done = command_as_process("compile")
    assert (done.returncode, "NUMBA_CACHE_DIR" in done.stderr) == (1, True)

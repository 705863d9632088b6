"""A damaged or unwritable cache of compiled code costs a compilation, and never the run."""

import os
import resource
import subprocess
import sys

import pytest

PROGRAM = """
import ast, sys
from driftnest.kernels.jit import kernel

@kernel
def double(value):
    return 2 * value

print(double(ast.literal_eval(sys.argv[1])), "loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "tiny.py").write_text(PROGRAM)

    def run(value="21", room=None):
        done = subprocess.run(
            [sys.executable, "-B", tmp_path / "tiny.py", value],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            preexec_fn=room and (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def with_a_hole(data):
    """Zero some machine code. The pickle around it stays valid."""
    start = data.index(b"\x7fELF" if sys.platform == "linux" else b"\xcf\xfa\xed\xfe") + 64
    return data[:start] + bytes(256) + data[start + 256 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        pytest.param("nbi", lambda data: b"", id="empty index"),
        pytest.param("nbi", lambda data: data[:-20], id="cut index"),
        pytest.param("nbc", lambda data: b"", id="empty data"),
        pytest.param("nbc", with_a_hole, id="hole in the data"),
    ],
)
def test_a_damaged_file_is_replaced(tmp_path, run, suffix, damage):
    run()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == ["42 compiled", "42 loaded"]


@pytest.mark.parametrize("room", [pytest.param(1, id="no room"), pytest.param(2000, id="room for the index")])
def test_a_full_disk_ends_no_run_and_leaves_no_wrong_code(tmp_path, run, room):
    run("21")
    [index], [data] = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    assert index.stat().st_size < 2000 < data.stat().st_size
    index.write_bytes(b"")
    assert run("1.25", room) == "2.5 compiled"
    # A new index may now point from floats to the old code for integers.
    assert [run("1.25"), run("1.25")] == ["2.5 compiled", "2.5 loaded"]


def test_kernels_are_compiled_even_where_numba_is_switched_off(run, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert run() == "42 compiled"

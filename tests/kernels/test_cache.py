"""A damaged or unwritable cache of compiled code costs a compilation, and never the run."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

PROGRAM = """
import ast, sys
exec(sys.argv[2])
from driftnest.kernels.jit import kernel

@kernel
def double(value):
    return 2 * value

print(double(ast.literal_eval(sys.argv[1])), "loaded" if double.stats.cache_hits else "compiled")
exec(sys.argv[3])
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "tiny.py").write_text(PROGRAM)

    def run(value="21", room=None, before="", after=""):
        done = subprocess.run(
            [sys.executable, "-B", tmp_path / "tiny.py", value, before, after],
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


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-20], with_a_hole])
def test_a_damaged_file_is_replaced(tmp_path, run, damage):
    run()
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == ["42 compiled", "42 loaded"]


@pytest.mark.parametrize("room", [1, 2000])
def test_a_full_disk_ends_no_run_and_leaves_no_wrong_code(run, room):
    run("21")
    assert run("1.25", room) == "2.5 compiled"
    assert [run("1.25"), run("1.25"), run("21")] == ["2.5 compiled", "2.5 loaded", "42 loaded"]


def test_of_several_processes_one_compiles(run):
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(run, ["21"] * 3)) == ["42 compiled", "42 loaded", "42 loaded"]


def test_a_folder_that_cannot_be_written_is_still_read(run):
    run()
    assert run(before="import os; os.access = lambda *_: False") == "42 loaded"  # Root may write anywhere.


def test_a_loaded_kernel_can_be_called_by_a_new_one(run):
    run()
    assert run(after="import numba; print(numba.njit(lambda x: double(x) + 1)(3))") == "42 loaded\n7"


def test_kernels_are_compiled_even_where_numba_is_switched_off(run, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert run() == "42 compiled"

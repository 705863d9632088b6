"""The built wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import needs_program

ROOT = Path(__file__).parents[2]
WITHOUT_EXTRAS = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in "matplotlib scikit_posthocs river pyspark confluent_kafka pandas".split():
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
import driftnest.cli
assert driftnest.__file__.startswith(sys.argv.pop(1))
driftnest.cli.main()
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    return folder


@needs_program("uv")
@pytest.mark.xdist_group("wheel")
def test_the_demo_needs_no_extra_and_other_jobs_name_theirs(unpacked, tmp_path):
    def command(*arguments):
        program = [sys.executable, "-c", WITHOUT_EXTRAS, unpacked, *arguments]
        environment = os.environ | {"PYTHONPATH": str(unpacked)}
        return subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert command("demo", "--out", ".").returncode == 0
    assert (tmp_path / "report.html").stat().st_size > 1e6
    nanoseconds = pa.array(
        [1_700_000_000_000_000_001 + row * 10**9 for row in range(200)], pa.timestamp("ns")
    )
    pq.write_table(pa.table({"time": nanoseconds, "x": [1.5, None] + [2.5] * 198}), tmp_path / "fine.parquet")
    options = "--time time --report fine.html --on-bad-row skip --bad-rows bad.jsonl"
    assert command("run", "fine.parquet", *options.split()).returncode == 0
    refused = command("run", "kafka://127.0.0.1:1/topic")
    assert (refused.returncode, "kafka extra" in refused.stderr) == (2, True)

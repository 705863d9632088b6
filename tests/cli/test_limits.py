"""Input past each stated limit is refused by name, in a process with capped memory and time."""

import gzip
import json
import subprocess
import sys

import pytest

CAPPED = """
import json, resource, sys, driftnest
resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
for path, options in json.loads(sys.argv[1]):
    try:
        print(f"{driftnest.run(path, **options).n_skipped} skipped")
    except driftnest.InputError as error:
        print(str(error)[:300].replace("\\n", " "))
"""


def endless(path, start):
    """Write a line of 3 GB, packed."""
    path.write_bytes(gzip.compress(start) + gzip.compress(b"7" * 30_000_000) * 100)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap memory this way")
def test_each_limit_holds_under_a_cap(tmp_path):
    rows = "".join(f"{number % 7},{number % 3}\n" for number in range(50))
    (tmp_path / "in.csv").write_text("x,y\n" + rows)
    (tmp_path / "deep.jsonl").write_text(
        '{"x": 1}\n{"x": 2}\n{"x": ' + "[" * 1_000_000 + "]" * 1_000_000 + "}\n"
    )
    (tmp_path / "deep.json").write_text(
        '[{"x": 1}, {"x": 2}, {"x": ' + "[" * 1_000_000 + "]" * 1_000_000 + "}]"
    )
    (tmp_path / "wide.log").write_text("#fields" + "\tx" * 100_000 + "\n" + "1\t" * 99_999 + "1\n")
    endless(tmp_path / "line.csv.gz", b"x,y\n1,")
    endless(tmp_path / "element.json.gz", b'[{"x": "')
    for name in "names.csv", "hole.log":
        with (tmp_path / name).open("wb") as file:
            file.write(b"x")
            file.truncate(3_000_000_000)
    cases = {
        ("deep.jsonl", "100 levels"): {},
        ("deep.json", "100 levels"): {},
        ("wide.log", "limit is 20,000"): {},
        ("line.csv.gz", "16,777,216 characters"): {},
        ("line.csv.gz", "line of over"): {"format": "lines"},
        ("element.json.gz", "16,777,216 characters"): {},
        ("hole.log", "16,777,216 characters"): {"format": "lines", "follow": True, "stop_at_end": True},
        ("in.csv", "200,000,000 bytes"): {"names": "names.csv"},
    }
    jobs = json.dumps([(path, options) for (path, _), options in cases.items()])
    done = subprocess.run([sys.executable, "-c", CAPPED, jobs], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    for (path, words), said in zip(cases, done.stdout.splitlines(), strict=True):
        assert words in said, path

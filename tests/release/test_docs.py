"""Run the manual's code, and follow its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from driftnest.api.demo import write_pump
from tests.support import SHARED, needs_shared, records

ROOT = Path(__file__).parents[2]
NUMBER = re.compile(r"(?<![\w.])(\d+(?:,\d{3})*(?:\.\d+)?(?:e-\d+)?)")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page, languages):
    return re.findall(rf"(?ms)^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"))


def write_traffic(folder):
    table = pd.read_parquet(SHARED / "field/traffic/kdd_first.parquet").drop(columns="label")
    table[:60_000].to_csv(folder / "past.csv", index=False)
    table[60_000:].to_csv(folder / "new.csv", index=False)
    random, n_rows = np.random.default_rng(0), 40_000
    flows = pd.DataFrame(
        {
            "ts": 1772409600 + np.sort(random.uniform(0, 14_400, n_rows)).round(3),
            "id.orig_h": [f"10.0.0.{host}" for host in random.integers(2, 22, n_rows)],
            "id.resp_h": [f"10.1.0.{host}" for host in random.integers(6, size=n_rows)],
            "id.resp_p": random.choice([53, 80, 443], n_rows),
            "orig_bytes": random.lognormal(7, 0.6, n_rows).astype(int),
        }
    )
    scan = flows[30_000:30_400].assign(**{"id.orig_h": "10.0.0.77", "id.resp_p": range(1, 401)})
    rows = pd.concat([flows, scan]).sort_values("ts").to_csv(sep="\t", index=False)
    (folder / "conn.log").write_text("#separator \\x09\n#fields\t" + rows)


def write_texts(folder):
    tickets = pd.read_parquet(SHARED / "field/topics/banking.parquet")["text"].rename("body")
    tickets.to_csv(folder / "tickets.csv", index=False)
    tickets[:1000].to_csv(folder / "more.csv", index=False)
    (folder / "app.log").write_text("\n".join(pd.read_parquet(SHARED / "field/logs/openssh.parquet")["text"]))


def write_demo_file(folder):
    (folder / "driftnest-demo").mkdir()
    write_pump(folder / "driftnest-demo" / "stream.csv")


READERS_FILES = {"README": write_demo_file, "guide-traffic": write_traffic, "text": write_texts}
SNIPPETS = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (_, code) in enumerate(blocks_of(page, "python"))
]
SESSIONS = [
    pytest.param(page, id=page.stem, marks=[needs_shared] * (page.stem in ("guide-traffic", "text")))
    for page in PAGES
    if blocks_of(page, "sh")
]


def output_of(folder, *program):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "COLUMNS": "200",
    }
    result = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def is_shown_by(line, written):
    """The words must be the same. Numbers may differ by a tenth, as they can on another processor."""
    shown, found = (NUMBER.split(" ".join(each.split())) for each in (line, written))
    if shown[::2] != found[::2]:
        return False
    numbers = ([float(each.replace(",", "")) for each in parts[1::2]] for parts in (shown, found))
    return next(numbers) == pytest.approx(next(numbers), rel=0.1)


@pytest.mark.parametrize(
    ("written", "is_right"),
    [
        ("flow is  1,020 in 3", True),
        ("temp is 1,000 in 3", False),
        ("flow is 1,200 in 3", False),
        ("flow is 1,000 in 4", False),
    ],
)
def test_a_wrong_name_or_number_is_noticed(written, is_right):
    assert is_shown_by("flow is 1,000 in 3", written) == is_right


@pytest.mark.parametrize("code", SNIPPETS)
def test_a_snippet_runs(code, tmp_path):
    output_of(tmp_path, sys.executable, "-c", code)


@pytest.mark.parametrize("page", SESSIONS)
def test_a_pages_commands_run_in_turn_and_write_what_it_shows(page, tmp_path):
    if page.stem in READERS_FILES:
        READERS_FILES[page.stem](tmp_path)
    for language, code in blocks_of(page, "sh|text"):
        if language == "sh":
            written = output_of(tmp_path, "bash", "-ec", code).splitlines()
            written += [each["summary"] for path in tmp_path.glob("*alerts.jsonl") for each in records(path)]
        else:
            for line in code.splitlines():
                assert any(is_shown_by(line, each) for each in written), "\n".join(
                    [line, "but:", *written[:60]]
                )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

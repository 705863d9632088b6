import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftnest
from driftnest.table.cells.times import find_spelling, parse_times
from tests.support import blobs, command

MOMENTS = [datetime(2030, 3, 12, 23, 5, 9) + timedelta(hours=hours) for hours in (0, 1, 13, 700)]
SECONDS = [(moment - datetime(1970, 1, 1)).total_seconds() for moment in MOMENTS]


def read(cells):
    column = pa.chunked_array([cells])
    return parse_times(column, find_spelling(column, "here"), None).tolist()


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.000Z",
        " %Y/%m/%d %H:%M:%S UTC",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S,0",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M:%S%p",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_spellings_agree(layout):
    assert read([moment.strftime(layout) for moment in MOMENTS]) == SECONDS


def test_zones_types_and_numbers():
    assert read(["2030-03-13T01:35:09+02:30", "2030/03/12 19:05:09 -0500"]) == SECONDS[:2]
    assert read(MOMENTS) == SECONDS
    assert read([MOMENTS[1].date()]) == [SECONDS[1] - 309]
    assert read(["1.5", "7"]) == [1.5, 7]
    assert np.isnan(read(["2030-01-01", "2030-02-30", "2030-01-01 25:00", None])[1:]).all()


@pytest.mark.parametrize(
    ("cell", "message"),
    [("03/04/2030", "day or the month"), ("20300304", "date or a plain number"), ("noon", "--time-format")],
)
def test_an_unclear_spelling_is_named(cell, message):
    with pytest.raises(driftnest.InputError, match=message):
        read([cell])


def test_the_command_fades_by_the_time_column(tmp_path):
    rows, truth = blobs(n_rows=8000)
    times = pd.date_range("2030-03-04", periods=8000, freq="s") + pd.to_timedelta(
        np.arange(8000) // 4000, "D"
    )
    frame = pd.DataFrame({"x": rows[:, 0], "y": rows[:, 1], "When": times.strftime("%d/%m/%Y %H:%M:%S")})
    frame[(truth > 0) | (frame.index < 4000)].to_csv(tmp_path / "in.csv", index=False)
    options = [
        "run",
        "in.csv",
        "--algorithm",
        "cndenstream",
        "--time",
        "when",
        "--set",
        "half_life=6h",
        "--events",
        "e.jsonl",
    ]
    assert "day-first" in command(*options, cwd=tmp_path).stderr
    assert command(*options, "--time-format", "day-first", cwd=tmp_path).returncode == 0
    events = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    # After four half-lives, the cluster that stopped is still heavy. Fading by rows would have ended it.
    assert [(event["kind"], event["time"][:13]) for event in events] == [("birth", "2030-03-04T00")] * 3

"""The alert score: how it is worked out, and where users get it."""

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, DriftnestWarning, FleetClusterer
from driftnest.monitor.constants import LIMIT, MOST_RELATED_READINGS
from driftnest.monitor.monitor import Monitor
from driftnest.monitor.step import MonitorStep, Subject
from tests.monitor import reference
from tests.support import records


def related(n_rows, seed=0):
    random = np.random.default_rng(seed)
    load = pd.Series(random.normal(size=n_rows)).ewm(alpha=0.2).mean().to_numpy()
    return (50 + np.outer(load, [5, 3, 0]) + random.normal(size=(n_rows, 3))).round(2)


@pytest.mark.parametrize("seed", range(2))
def test_the_score_matches_the_plain_version(seed):
    rows = related(2600, seed)
    catalog = AutoStream().partial_fit(rows[:5]).stream_.catalog
    monitor = Monitor(is_timed=False, sensitivity=0.25)
    monitor.prepare(3, 3, catalog)
    numbers = np.arange(len(rows))
    zeros = np.zeros(len(rows), int)
    step = MonitorStep(rows, numbers.astype(float), zeros, numbers, zeros, np.empty(len(rows)), Subject(3))
    assert monitor.observe(step, catalog) == []
    np.testing.assert_allclose(step.scores * (1 + 4 * (LIMIT - 1)), reference.scores(rows), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"key": "pump"}, {"key": "pump", "fleet": True}])
def test_a_page_opens_where_the_score_passes_1(options, tmp_path):
    table = pd.DataFrame(related(4000), columns=["load", "amps", "heat"])
    table.loc[3000:3099, "heat"] += 15
    table = table.assign(pump="a") if options else table
    result = driftnest.run(table, alerts=tmp_path / "alerts.jsonl", alert_score=True, **options)
    scores = result.to_frame("rows")["alert_score"]
    assert scores[:3000].max() < 1 < scores[3000:3100].min()
    assert [each["row"] for each in records(tmp_path / "alerts.jsonl")] == [3000, 3000]


def test_many_readings_page_no_more_often_than_one():
    rows = np.random.default_rng(0).normal(size=(20_000, 100))
    assert AutoStream(alerts=True).partial_fit(rows).alerts_ == []


def test_a_higher_sensitivity_never_catches_less():
    rows = related(30_000)
    starts = np.arange(3000, 30_000, 3000)
    for place, (start, size) in enumerate(zip(starts, np.geomspace(2, 20, 9), strict=True)):
        rows[start : start + 10, place % 3] += size
    caught = []
    for sensitivity in 0.25, 0.5, 1, 2, 4:
        alerts = AutoStream(alerts=True, sensitivity=sensitivity).partial_fit(rows).alerts_
        raised = [each.raised_row for each in alerts if each.kind != "over"]
        caught.append({start for start in starts for row in raised if 0 <= row - start < 150})
    assert caught == sorted(caught, key=len)
    assert all(map(set.issubset, caught, caught[1:]))
    assert len(caught[0]) < len(caught[2]) < len(caught[4])


def test_a_fleet_of_one_key_pages_as_one_stream_does():
    rows = related(8000)
    rows[3000, 0] += 40
    rows[5000:5400, 2] = 50
    alone = AutoStream(alerts=True).partial_fit(rows).alerts_
    fleet = FleetClusterer(AutoStream(alerts=True)).partial_fit(rows, ["a"] * len(rows)).alerts_
    assert len(alone) == 4
    assert [(each.cause, each.row) for each in fleet] == [(each.cause, each.row) for each in alone]


def test_a_run_says_when_rows_are_too_wide_for_relations():
    rows = np.random.default_rng(0).normal(size=(1100, MOST_RELATED_READINGS + 1))
    with pytest.warns(DriftnestWarning, match="what the others predict"):
        AutoStream(alerts=True).partial_fit(rows)


def test_the_score_is_below_1_once_a_glitch_is_over(tmp_path):
    table = pd.DataFrame(related(3000), columns=["load", "amps", "heat"])
    table.loc[2000, "heat"] = 1e6
    result = driftnest.run(table, alerts=tmp_path / "alerts.jsonl", alert_score=True)
    _, over = records(tmp_path / "alerts.jsonl")
    assert result.to_frame("rows")["alert_score"][over["raised_row"] + 1 :].max() < 1

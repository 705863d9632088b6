"""The page shows why each alert came."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.monitor.test_causes import dates, nightly
from tests.report.test_page import opened, pytestmark, trace  # noqa: F401
from tests.report.test_page_in_use import close_up, readings
from tests.support import fleet_readings

POWERS = str.maketrans({"K": "e3", "M": "e6", "B": "e9", "T": "e12"})


def by_time(drawn):
    return pd.Series(drawn["y"], pd.to_datetime(drawn["x"], format="ISO8601")).dropna()


def test_the_readings_begin_with_the_alert_score_and_its_limit(browser, tmp_path):
    frame = readings(6000)
    frame.loc[4001, "heat"] += 20
    with opened(browser, frame, tmp_path, output=tmp_path / "out.csv", alert_score=True) as page:
        chart = page.locator("#readings .chart").first
        drawn = chart.evaluate("({data}) => data.find(({name}) => name === 'bars').y")
        assert chart.evaluate("({layout}) => layout.shapes[0].y0") == pytest.approx(np.arcsinh(1))
    highest = pd.read_csv(tmp_path / "out.csv").alert_score.to_numpy().reshape(-1, 4).max(axis=1)
    assert np.sinh(drawn) == pytest.approx(highest, abs=0.01)


def test_an_alert_below_the_least_severity_gives_no_all_clear(browser, tmp_path):
    frame = readings(3000)
    frame.loc[2000, "heat"] += 20
    with opened(browser, frame, tmp_path, min_severity=0.99) as page:
        expect(page.locator("#no-alerts")).to_contain_text("The alert score passed its limit")


@pytest.mark.parametrize("timezone", [None, "Asia/Kathmandu"])
def test_a_job_at_an_odd_hour_is_drawn_against_its_usual_hour(browser, tmp_path, timezone):
    values = nightly(28, shift=50)
    frame = pd.DataFrame({"net": values, "at": pd.DatetimeIndex(dates(len(values)), tz="UTC")})
    with opened(browser, frame, tmp_path, time="at", timezone=timezone) as page:
        chart = close_up(page)
        rows = by_time(chart["rows"])
        expected = by_time(chart["expected"])
        middle = np.mean(chart["y"])
        assert rows[rows > middle].index[0] == pd.Timestamp("2026-03-29 00:50")
        assert expected[expected > middle].index[0] == pd.Timestamp("2026-03-29 05:00")
        expect(page.locator("#close-up h3").first).to_contain_text("at this time of day")


def test_the_dots_of_a_long_run_fall_on_every_hour(browser, tmp_path):
    frame = readings(10_000).assign(at=pd.date_range("2026-03-02", periods=10_000, freq="h"))
    with opened(browser, frame, tmp_path, time="at") as page:
        assert by_time(trace(page, "rows")).index.hour.nunique() == 24


def test_a_broken_relation_is_drawn_against_what_the_others_predict(browser, tmp_path):
    random = np.random.default_rng(0)
    load = random.normal(50, 10, 4000)
    frame = pd.DataFrame({"load": load, "amps": random.normal(2 * load, 0.3)})
    frame.loc[3000:3100, "amps"] += 6
    with opened(browser, frame, tmp_path) as page:
        chart = close_up(page)
        heading = page.locator("#close-up h3").first.inner_text()
    assert "what the other readings predict" in heading
    truth = 2 * frame.load if heading.startswith("amps") else frame.amps / 2
    assert chart["expected"]["y"][:-1] == pytest.approx(truth[chart["rows"]["x"]].tolist(), abs=0.5)


def test_a_key_that_leaves_its_peers_is_drawn_against_them(browser, tmp_path):
    frame = fleet_readings(12, 1500, faulty=()).drop(columns="is_faulty")
    wave = 20 * np.sin(np.arange(1500) / 15)
    frame["heat"] += np.repeat(wave, 12)
    healthy = frame[frame.machine == "m3"].set_index("time").heat.copy()
    frame.loc[(frame.machine == "m3") & (frame.index // 12 >= 1200), "heat"] += 9
    with opened(browser, frame, tmp_path, key="machine", time="time", fleet=True) as page:
        expected = by_time(close_up(page)["expected"])
        expect(page.locator("#close-up h3").first).to_contain_text("what its peers suggest")
    assert np.ptp(expected) > 35
    assert (expected - healthy[expected.index]).abs().mean() < 1.5


def test_a_worn_keys_line_does_not_follow_its_wear(browser, tmp_path):
    frame = fleet_readings(12, 1500, faulty=()).drop(columns="is_faulty")
    frame["heat"] += np.repeat(20 * np.sin(np.arange(1500) / 15), 12)
    healthy = frame[frame.machine == "m3"].set_index("time").heat.copy()
    frame.loc[frame.machine == "m3", "heat"] += np.maximum(np.arange(1500) - 1000, 0) / 40
    with opened(browser, frame, tmp_path, key="machine", time="time", fleet=True) as page:
        chart = close_up(page)
    expected = by_time(chart["expected"])
    rows = by_time(chart["rows"])
    wear = (rows - healthy[rows.index])[: chart["alerts"]["x"][0]].median()
    assert abs((expected - healthy[expected.index]).median()) < wear / 2


def test_a_share_counts_every_row_of_a_long_flood(browser, tmp_path):
    rows = np.arange(8000)
    is_flood = (rows >= 4000) & (rows < 7000) & (rows % 4 > 0)
    lines = np.where(is_flood, "Disk is full", "Request served in time")
    with opened(browser, pd.DataFrame({"line": lines}), tmp_path, text="line", encoder="log") as page:
        bars = close_up(page)["bars"]
    shares = pd.Series(bars["y"], bars["x"])
    assert (set(shares.loc[:3980]), set(shares.loc[4020:6980])) == ({0}, {75})


def test_a_silence_is_one_shade_with_no_line_through_it(browser, tmp_path):
    with opened(browser, readings(4000).drop(range(3000, 3400)), tmp_path, time="at") as page:
        chart = close_up(page)
    start, _, end, *_ = chart["alerts"]["x"]
    assert chart["line"]["x"][chart["line"]["x"].index(start) :][:3] == [start, None, end]
    assert [shape["layer"] for shape in chart["shapes"] if shape["type"] == "rect"] == ["below"]


def test_a_key_that_never_sends_again_has_a_close_up(browser, tmp_path):
    frame = fleet_readings(4, 900, faulty=()).drop(columns="is_faulty")
    frame = frame[(frame.machine != "m2") | (frame.index < 4 * 700)]
    with opened(browser, frame, tmp_path, key="machine", time="time", fleet=True) as page:
        chart = close_up(page)
    assert chart["rows"]["x"][-1] == chart["alerts"]["x"][0] < chart["x"][1]


@pytest.mark.parametrize("log", [(), ["size"]])
def test_a_heavy_tail_is_drawn_and_told_on_a_log_scale(browser, tmp_path, log):
    frame = readings(6000).assign(size=np.random.default_rng(1).lognormal(7, 1.5, 6000).round())
    frame.loc[500::450, "size"] = 1e11
    frame.loc[4000:4200, ["size", "heat"]] *= [3000, 1.3]
    with opened(browser, frame, tmp_path, log=log) as page:
        expect(page.locator("#cards article").nth(1).locator("dd").first).to_contain_text("size")
        page.locator("#charts select").first.select_option(label="size (log scale)")
        axis = page.locator("#charts .chart").first.evaluate("({layout}) => layout.yaxis")
        rows = trace(page, "rows")
    heights = pd.Series(rows["y"], rows["x"])
    assert heights.loc[4000:4200].median() - heights.median() > np.ptp(axis["range"]) / 5
    ticks = sorted(zip(axis["tickvals"], axis["ticktext"], strict=True))
    values = [float(text.translate(POWERS)) for _, text in ticks]
    height = np.interp(np.log(3000 * np.exp(7)), np.log1p(values), [height for height, _ in ticks])
    assert heights.loc[4000:4200].median() == pytest.approx(height, abs=1)


def test_many_alerts_lie_along_the_top(browser, tmp_path):
    values = np.random.default_rng(0).normal(size=(6000, 20))
    values[np.arange(1000, 6000, 250), np.arange(20)] += 100
    with opened(browser, pd.DataFrame(values).add_prefix("x"), tmp_path) as page:
        assert {height for height in trace(page, "alerts")["y"] if height is not None} == {0.95, 1}


def test_an_alert_about_many_keys_lists_them_and_shows_at_each(browser, tmp_path):
    frame = fleet_readings(12, 900, faulty=()).drop(columns="is_faulty")
    frame.loc[frame.machine.isin(["m2", "m5", "m7"]) & (frame.index // 12 >= 700), "heat"] += 30
    with opened(browser, frame, tmp_path, key="machine", time="time", fleet=True) as page:
        expect(page.locator("#alert-list h3")).to_contain_text("and 2 other keys")
        keys = page.locator("#alert-list .keys button")
        assert sorted(keys.all_inner_texts()) == ["m2", "m5", "m7"]
        keys.last.click()
        expect(page.locator("#clusters")).to_be_focused()
        assert trace(page, "alerts")["x"].count(None) == 1

"""The page as an operator uses it: on faults, pauses and fleets, across tabs, and on a phone."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import driftnest
from tests.report.test_page import opened, pytestmark, trace  # noqa: F401
from tests.support import fleet_readings, subjects


def readings(n_rows=40_000, seed=0):
    values = np.random.default_rng(seed).normal([60, 3], [1, 0.1], (n_rows, 2)).round(2)
    return pd.DataFrame(values, columns=["heat", "bar"]).assign(
        at=pd.date_range("2026-03-02", periods=n_rows, freq="min")
    )


def close_up(page):
    page.get_by_text("Show the readings").first.click()
    expect(page.locator("#readings")).to_be_focused()
    return page.locator("#close-up .chart").first.evaluate(
        "({data, layout}) => ({...Object.fromEntries(data.map((trace) => [trace.name, trace])), "
        "x: layout.xaxis.range, y: layout.yaxis.range, axis: layout.yaxis, shapes: layout.shapes})"
    )


def test_a_short_fault_is_drawn_at_its_value_and_shown_row_by_row(browser, tmp_path):
    frame = readings()
    frame.loc[30_000:30_015, "heat"] = 95 + np.arange(16) / 10
    with opened(browser, frame, tmp_path, time="at") as page:
        assert page.locator("#charts .chart").first.evaluate("(chart) => chart.layout.yaxis.range[1]") > 96.5
        chart = close_up(page)
        assert sum(value > 94 for value in chart["rows"]["y"]) == 16
        assert chart["y"][0] < 60 < 96.5 < chart["y"][1] < 105
        assert pd.Timestamp(chart["x"][1]) - pd.Timestamp(chart["x"][0]) < pd.Timedelta("4h")
        assert pd.Timestamp(chart["alerts"]["x"][0]) == frame["at"][30_000]


def test_a_glitch_beyond_the_axis_is_marked_with_its_value(browser, tmp_path):
    frame = readings(4000)[["heat"]]
    frame.loc[3000, "heat"] = 9999
    with opened(browser, frame, tmp_path) as page:
        assert trace(page, "beyond")["text"] == ["9999"]


def test_a_category_and_a_topic_are_drawn_as_shares(browser, tmp_path):
    frame = readings(6000).assign(mode=np.where(np.arange(6000) // 300 == 14, "manual", "auto"))
    chosen = np.where(np.arange(4000) // 200 == 15, 9, np.random.default_rng(0).integers(4, size=4000))
    for table, options in (frame, {}), (pd.DataFrame({"body": subjects(chosen)}), {"text": "body"}):
        with opened(browser, table, tmp_path, **options) as page:
            shares = close_up(page)["bars"]["y"]
            assert np.ptp(shares) == 100
            expect(page.locator("#close-up h3").first).to_contain_text("Percent of rows")
            assert not options or re.search(r"s\dw\d+, ", page.locator("button.lane").first.inner_text())


def test_a_long_pause_is_cut_out(browser, tmp_path):
    frame = readings(4000).assign(at=pd.date_range("2026-03-02", periods=4000, freq="s"))
    frame.loc[2000:, "at"] += pd.Timedelta("22D")
    with opened(browser, frame, tmp_path, time="at") as page:
        places = np.array(trace(page, "rows")["x"])
        assert np.diff(places).max() < np.ptp(places) / 50
        assert page.locator("button.lane .pause").first.get_attribute("d").startswith("M0.49")
        expect(page.locator("#cuts")).to_contain_text("1 pause")


def test_a_cluster_that_labeled_no_row_has_a_card(browser, tmp_path):
    frame = readings(3000)
    frame.loc[1500:1599, "heat"] += 30
    options = {"algorithm": "acsc", "parameters": {"epsilon": 7}, "scale": "none", "labels": "immediate"}
    with opened(browser, frame, tmp_path, output=tmp_path / "out.csv", **options) as page:
        expect(page.locator("#cluster-1")).to_contain_text("after its rows had gone out")
        page.get_by_label("Name of cluster 1").fill("hot")
    assert 1 not in set(pd.read_csv(tmp_path / "out.csv").cluster)


def test_names_outlast_the_tab_but_yield_to_the_names_file_and_to_other_data(browser, tmp_path):
    context = browser.new_context()

    def name_after(frame, typed=None, **options):
        frame.to_parquet(tmp_path / "in.parquet")
        driftnest.run(tmp_path / "in.parquet", report=tmp_path / "page.html", **options)
        with context.new_page() as page:
            page.goto((tmp_path / "page.html").as_uri())
            field = page.get_by_label("Name of cluster 0")
            if typed:
                field.fill(typed)
                expect(page.locator("#names-hint")).to_contain_text("1 change not yet downloaded")
            return field.input_value()

    (tmp_path / "names.csv").write_text("cluster,name\n0,from the file\n")
    assert name_after(readings(500), "typed") == name_after(readings(500)) == "typed"
    assert name_after(readings(500, seed=1)) == ""
    assert name_after(readings(500), names=tmp_path / "names.csv") == "from the file"
    context.close()


@pytest.mark.parametrize("fleet", [False, True])
def test_back_and_forward_keep_the_key_and_its_alerts_come_first(browser, tmp_path, fleet):
    frame = fleet_readings(6, 900).drop(columns="is_faulty")
    with opened(browser, frame, tmp_path, key="machine", time="time", fleet=fleet) as page:
        for key in "m1", "m4":
            page.locator("#key").select_option(label=key)
            expect(page.locator("#alert-list li").first).to_contain_text(f"at {key}")
        page.locator("#cards dd button").first.click()
        expect(page.locator("#alerts")).to_be_focused()
        expect(page.locator("#alert-filter")).to_contain_text("Only those of")
        assert close_up(page)["y"][1] > 20
        for step, key in [(page.go_back, "m4")] * 2 + [
            (page.go_back, "m1"),
            (page.go_forward, "m4"),
            (page.reload, "m4"),
        ]:
            step()
            expect(page.locator("#clusters h2")).to_contain_text(f"of {key}")
            expect(page.locator("#key")).to_have_value(key)
        if fleet:
            page.get_by_label("Name of cluster 1").fill("dry pump")
            page.locator("#key").select_option(label="m0")
            expect(page.locator("#cluster-1")).to_contain_text(re.compile(r"dry pump.*of other keys"))


def test_a_short_file_gets_no_all_clear_and_numbers_stay_whole_on_a_phone(browser, tmp_path):
    with opened(
        browser, readings(100).assign(bar=lambda own: own.bar + 1234567.123456), tmp_path, 320
    ) as page:
        expect(page.locator("#alerts")).to_contain_text("too few rows to judge")
        n_lines = "(all) => all.map((td) => { const r = new Range(); r.selectNodeContents(td);"
        n_lines += "return r.getClientRects().length; })"
        assert set(page.locator("#cards td").evaluate_all(n_lines)) == {1}


def test_clusters_of_one_color_differ_in_shape(browser, tmp_path):
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(np.random.default_rng(1).integers(12, size=3600) * 50)}
    )
    with opened(browser, frame, tmp_path) as page:
        looks = page.locator("button.lane").evaluate_all("(all) => all.map((each) => each.style.cssText)")
        assert len(set(looks)) == len(looks) == 12

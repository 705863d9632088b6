"""The page says no more than the run has shown."""

import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import driftnest
from driftnest.pipeline.outputs.alert_log import AlertLog, Evidence
from tests.report.test_page import opened, pytestmark, shown  # noqa: F401
from tests.report.test_page_in_use import readings

ALL_CLEAR = "Nothing left what is usual"


def test_a_run_that_stops_at_a_bad_row_gives_no_all_clear(browser, tmp_path):
    frame = readings(30_000)[["heat", "bar"]].astype(str)
    frame.loc[25_000, "heat"] = "<b>hot"
    frame.to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(driftnest.InputError):
        driftnest.run(tmp_path / "in.csv", report=tmp_path / "page.html")
    with shown(browser, tmp_path) as page:
        expect(page.locator("#alerts")).not_to_contain_text(ALL_CLEAR)
        expect(page.get_by_role("alert")).to_contain_text("The rest of the input was not read")
        expect(page.get_by_role("alert")).to_contain_text("<b>hot")


def test_only_a_whole_run_gives_an_all_clear(tmp_path):
    page = tmp_path / "page.html"
    driftnest.run(readings(3000), report=page)
    assert ALL_CLEAR in page.read_text(encoding="utf-8")
    stop = threading.Event()
    driftnest.run(readings(3000), report=page, stop=stop, progress=lambda *_: stop.set())
    assert ALL_CLEAR not in page.read_text(encoding="utf-8")


def test_a_muted_fault_gives_no_all_clear(browser, tmp_path):
    frame = readings(4000)
    frame.loc[2000:2200, "heat"] += 30
    driftnest.run(frame, save_model=tmp_path / "model.dn", time="at")
    (tmp_path / "names.csv").write_text("cluster,muted\n1,yes\n")
    options = {"load_model": tmp_path / "model.dn", "names": tmp_path / "names.csv", "learn": False}
    with opened(browser, frame, tmp_path, **options) as page:
        expect(page.locator("#no-alerts")).to_contain_text("no all-clear")
        expect(page.locator("#silenced")).to_contain_text("1 cluster")


def test_the_page_says_what_still_goes_on(browser, tmp_path):
    frame = readings(4000).assign(site="north")
    frame.loc[1500:1600, "heat"] += 30
    frame.loc[2500:, "bar"] += 3
    frame.loc[3300, "heat"] -= 50
    with opened(browser, frame, tmp_path, key="site", time="at") as page:
        expect(page.locator("#key-list td").nth(1)).to_have_text("3, 1 not over")
        assert page.locator("#cards .state").all_inner_texts() == [
            "not seen for 25 hours",
            "still here",
            "not seen for 40 hours",
        ]


def test_a_key_that_joins_an_outage_after_its_page_has_that_alert():
    frame = readings(3000)[["heat"]]
    frame.loc[2000] += 50
    alert, over = driftnest.AutoStream(alerts=True).partial_fit(frame).alerts_
    log = AlertLog()
    log.open(replace(alert, key="a", keys=("a", "b")), "", Evidence(), None)
    assert log.attention("b") == (alert.severity, alert.severity, 1)
    log.close(replace(over, key="a", keys=("a", "b", "c")), None)
    assert {log.attention(key) for key in "abc"} == {(0, alert.severity, 1)}
    assert log.episodes[alert.id].keys == ("a", "b", "c")

"""Getting around the page, and back."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import driftnest
from tests.report.test_page import opened, pytestmark, shown  # noqa: F401
from tests.report.test_page_in_use import close_up, readings
from tests.support import fleet_readings


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """Twelve faults. The first and the tenth are the longest, so their ids lie nine apart."""
    folder = tmp_path_factory.mktemp("faults")
    frame = pd.DataFrame(np.random.default_rng(0).normal(1449, 1, (9000, 13)).round(1)).add_prefix("x")
    for fault, n_rows in enumerate([100] * 8 + [300] + [100] * 3):
        frame.iloc[1500 + 600 * fault : 1500 + 600 * fault + n_rows, fault] += 50
    frame.iloc[1000, 12] += 90
    frame["at"] = pd.date_range("2026-03-02", periods=len(frame), freq="min")
    frame = frame.rename(columns={"x0": "bearing_temperature_celsius"})
    driftnest.run(frame, time="at", report=folder / "page.html")
    return folder


def test_back_brings_the_list_the_place_and_the_focus(browser, faults):
    with shown(browser, faults) as page:
        page.locator("#more-alerts").click()
        item = page.locator("#alert-list li").nth(10)
        item.get_by_text("Example rows").click()
        for start, section in (
            (item.get_by_text("Show the readings"), "#readings"),
            (page.locator("#cards").get_by_text("Map").last, "#map"),
        ):
            start.scroll_into_view_if_needed()
            before = start.bounding_box()
            start.click()
            expect(page.locator(section)).to_be_focused()
            page.go_back()
            expect(start).to_be_focused()
            assert start.bounding_box() == pytest.approx(before, abs=1)
            expect(item.locator("table")).to_be_visible()


@pytest.mark.parametrize("width", [320, 1366])
def test_example_rows_show_every_name_and_number_whole(browser, faults, width):
    broken = """(cells) => cells.filter((cell) => {
        const card = cell.closest("article").getBoundingClientRect();
        return [...cell.childNodes].some((word) => {
            const range = new Range();
            range.selectNode(word);
            return range.getClientRects().length > 1 || range.getBoundingClientRect().right > card.right;
        });
    }).map((cell) => cell.textContent)"""
    with shown(browser, faults, width) as page:
        page.locator("#cluster-0").get_by_text("Example rows").click()
        assert page.locator("#cluster-0 :is(th, td)").evaluate_all(broken) == []


def test_the_largest_clusters_differ_in_color_and_a_close_up_names_its_own(browser, faults):
    with shown(browser, faults) as page:
        cards = page.locator("#cards article")
        assert (
            len(set(cards.evaluate_all("(all) => all.map((each) => each.style.getPropertyValue('--own'))")))
            == 9
        )
        page.locator("#alert-order").select_option("latest")
        ids = close_up(page)["rows"]["customdata"]
        legend = page.locator("#readings .legend:visible button").all_inner_texts()
        assert legend == [f"Cluster {each}" for each in sorted(set(ids) - {-1})]

        box = (
            page.locator("#close-up .chart")
            .first.locator(".point")
            .nth(ids.index(max(ids)) + 50)
            .bounding_box()
        )
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
        expect(page.locator(f"#cluster-{max(ids)}.picked")).to_be_focused()


def test_search_finds_a_cluster_by_its_title_or_says_that_none_matches(browser, faults):
    with shown(browser, faults) as page:
        page.locator("#search").fill("Cluster 11")
        expect(page.locator("#cards h3")).to_have_text(["Cluster 11"])
        page.locator("#search").fill("nothing like it")
        expect(page.locator("#clusters")).to_contain_text("No cluster matches")


def test_a_spike_lasts_one_row(browser, tmp_path):
    frame = readings(3000)
    frame.loc[2000, "heat"] += 50
    with opened(browser, frame, tmp_path, time="at") as page:
        expect(page.locator(".when")).to_have_text("from 2026-03-03 09:20, for 1 row")


def test_a_lane_shows_its_whole_template(browser, tmp_path):
    lines = ["kernel storage controller of the primary array reports that a disk is full"] * 300
    with opened(browser, pd.DataFrame({"line": lines}), tmp_path, 390, text="line", encoder="log") as page:
        label = page.locator("button.lane > :first-child")
        expect(label).to_contain_text("disk is full")
        assert label.evaluate("(label) => label.scrollWidth <= label.clientWidth")


def test_a_fleets_mute_says_that_it_holds_for_all_keys(browser, tmp_path):
    frame = fleet_readings(3, 300, faulty=()).drop(columns="is_faulty")
    with opened(browser, frame, tmp_path, 320, key="machine", time="time", fleet=True) as page:
        expect(page.locator("#cards label").first).to_have_text("Mute for all keys")
        page.locator("#key-search").fill("m9")
        expect(page.locator("#keys")).to_contain_text("No key matches")

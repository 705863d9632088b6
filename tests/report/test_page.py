"""The page, driven in a real browser."""

import contextlib
import math

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import driftnest
from driftnest import datasets
from tests.support import find_program, needs_program

pytestmark = [needs_program("chromium"), pytest.mark.xdist_group("browser")]
HOSTILE = "</script><img src=x onerror=alert(1)>"
QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_program("chromium"), args=QUIET)


@contextlib.contextmanager
def opened(browser, frame, folder, width=1366, **options):
    """Run on a table and open its report. Any error, dialog or request for another address fails."""
    frame.to_parquet(folder / "in.parquet")
    driftnest.run(folder / "in.parquet", report=folder / "page.html", **options)
    page, address, faults = (
        browser.new_page(viewport={"width": width, "height": 900}),
        (folder / "page.html").as_uri(),
        [],
    )
    for name in ("pageerror", "dialog", "console"):
        page.on(name, faults.append)
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-ready]")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
    assert not faults


def table(n_features=2, names="xyz"):
    rows, truth = datasets.drifting_rbf(
        24_000, n_features=n_features, changes=["birth"], change_every=12_000
    ).arrays()
    return pd.DataFrame(rows, columns=list(names[:n_features])).assign(label=truth)


def mapped_rows(page):
    return pd.DataFrame(
        page.evaluate("(({x, y, customdata: id}) => ({x, y, id}))(map.data.findLast((t) => t.customdata))")
    )


def n_clusters_shown(page):
    return sum(mapped_rows(page).id.value_counts() > 30)


def test_the_slider_an_event_and_the_play_button_move_the_map(browser, tmp_path):
    frame = table()
    with opened(browser, frame, tmp_path, label="label") as page:
        assert n_clusters_shown(page) == 5
        page.locator("#slider").fill("3")
        expect(page.locator("#moment")).to_contain_text("Rows 3,000")
        assert n_clusters_shown(page) == 4
        assert mapped_rows(page)[["x", "y"]].to_numpy() == pytest.approx(
            frame[3400:4000][["x", "y"]].to_numpy(), abs=1e-4
        )

        box = page.locator("#timeline .scatterlayer .point").last.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
        expect(page.locator("#moment")).to_contain_text("Rows 12,000")
        assert n_clusters_shown(page) == 5
        expect(page.locator("article.picked")).to_contain_text("from row 12,0")

        page.locator("#events button").first.click()
        expect(page.locator("#moment")).to_contain_text("Rows 0")
        page.locator("#slider").fill("20")
        page.locator("#play").click()
        expect(page.locator("#moment")).to_contain_text("Rows 23,000")
        assert page.evaluate("trends.data.map((trace) => trace.name)") == ["share of noise", "ARI", "purity"]


def test_names_categories_keys_and_classes_stay_text_on_a_phone(browser, tmp_path):
    frame = table(3, [HOSTILE, "y", "z"])
    frame["kind"] = frame["site"] = frame["label"] = frame.label.map(
        lambda kind: HOSTILE if kind else "plain"
    )
    with opened(browser, frame, tmp_path, 390, label="label", ignore="site") as page:
        expect(page.locator(".cards")).to_contain_text(f"kind={HOSTILE}")
        page.locator("#across").select_option(label=HOSTILE)
        assert mapped_rows(page).x.to_numpy() == pytest.approx(frame[HOSTILE][-300:], abs=1e-4)
        assert not page.locator("img").count()
    with opened(browser, frame, tmp_path, 390, key="site") as page:
        page.locator("#key").select_option(label="plain")
        expect(page.locator("#moment")).to_contain_text(f"{sum(frame.site == 'plain') - 1:,}")
        assert sorted(page.locator("#key option").all_text_contents()) == [HOSTILE, "plain"]
        assert not page.locator("img").count()


def test_the_network_is_drawn_and_the_projection_holds_still(browser, tmp_path):
    with opened(browser, table(3), tmp_path, algorithm="cndenstream", parameters={"epsilon": 0.05}) as page:
        assert (
            page.evaluate("map.data.filter((trace) => trace.mode === 'lines' && trace.x.length).length") == 2
        )
        last = mapped_rows(page).groupby("id").median()
        page.locator("#slider").fill("22")
        gaps = (mapped_rows(page).groupby("id").median() - last).drop(-1, errors="ignore").dropna()
        assert len(gaps) >= 5
        assert max(math.hypot(*gap) for gap in gaps.to_numpy()) < 0.05


@pytest.mark.parametrize("values", [[1.0], [5.0] * 50, [1e99, -1e99, 0.0] * 20])
def test_tiny_and_extreme_inputs_give_a_page(browser, tmp_path, values):
    with opened(browser, pd.DataFrame({"x": values}), tmp_path) as page:
        assert len(mapped_rows(page)) == len(values)

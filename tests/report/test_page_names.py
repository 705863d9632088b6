"""Names that a reader types are never lost: not to a second tab, a download or the next run."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import driftnest
from tests.report.firefox import firefox
from tests.support import blobs, needs_program, wait_for

pytestmark = pytest.mark.xdist_group("browser")


def write_page(folder, **options):
    frame = pd.DataFrame(np.round(blobs(n_rows=1000)[0], 3), columns=["x", "y"])
    driftnest.run(frame, report=folder / "page.html", **options)
    return folder / "page.html"


def names_in(path):
    return pd.read_csv(path).dropna(subset="name").set_index("cluster").name.to_dict()


@pytest.fixture
def open_tab(browser, tmp_path):
    def opened():
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    with browser.new_context() as context:
        yield opened


def downloaded(page, path):
    with page.expect_download() as download:
        page.locator("#download").click()
    download.value.save_as(path)
    return names_in(path)


@needs_program("chromium")
def test_two_tabs_share_their_names(open_tab, tmp_path):
    write_page(tmp_path)
    first = open_tab()
    second = open_tab()
    first.get_by_label("Name of cluster 0").press_sequentially("at rest")
    expect(second.get_by_label("Name of cluster 0")).to_have_value("at rest")
    second.get_by_label("Name of cluster 1").fill("busy")
    assert downloaded(second, tmp_path / "names.csv") == {0: "at rest", 1: "busy"}
    expect(open_tab().get_by_label("Name of cluster 0")).to_have_value("at rest")


@needs_program("chromium")
def test_an_edit_after_a_download_outlasts_a_run_with_that_file(open_tab, tmp_path):
    names = tmp_path / "names.csv"
    write_page(tmp_path)
    page = open_tab()
    page.get_by_label("Name of cluster 0").fill("idel ")
    downloaded(page, names)
    page.get_by_label("Name of cluster 0").fill("idle")
    write_page(tmp_path, names=names)
    page.reload()
    expect(page.get_by_label("Name of cluster 0")).to_have_value("idle")
    expect(page.locator("#names-hint")).to_contain_text("1 change not yet downloaded")
    assert downloaded(page, names) == {0: "idle"}
    expect(page.locator("#overruled")).to_be_empty()


@needs_program("chromium")
def test_an_edit_that_the_names_file_overrules_is_offered_back(open_tab, tmp_path):
    write_page(tmp_path)
    page = open_tab()
    page.get_by_label("Name of cluster 0").fill("mine")
    (tmp_path / "names.csv").write_text("cluster,name\n0,theirs\n")
    write_page(tmp_path, names=tmp_path / "names.csv")
    page.reload()
    expect(page.locator("#overruled")).to_contain_text('you chose "mine", but this run has "theirs"')
    page.get_by_text("Keep mine").click()
    assert downloaded(page, tmp_path / "names.csv") == {0: "mine"}


@needs_program("firefox")
def test_firefox_keeps_and_downloads_names(tmp_path):
    names = tmp_path / "names.csv"
    path = write_page(tmp_path)
    with firefox(tmp_path / "profile", tmp_path) as browser:
        first = browser.open_tab(path)
        second = browser.open_tab(path)
        for tab, cluster, name in (first, 0, "café"), (second, 1, "busy"):
            browser.send("SwitchToWindow", handle=tab)
            browser.type(f"#cluster-{cluster} [type=text]", name)
        browser.click("#download")
        wait_for(lambda: names.exists() and names.stat().st_size, 30)
        assert names_in(names) == {0: "café", 1: "busy"}

        browser.type("#cluster-1 [type=text]", " hours")
        browser.open_tab(write_page(tmp_path, names=names))
        fields = "[0, 1].map((id) => document.querySelector(`#cluster-${id} [type=text]`).value)"
        assert browser.evaluate(fields) == ["café", "busy hours"]

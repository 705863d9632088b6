"""The page, driven in a real browser."""

import contextlib
import math
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import driftnest
from driftnest import datasets
from driftnest.api.demo import write_pump
from tests.support import needs_program, records, subjects

pytestmark = [needs_program("chromium"), pytest.mark.xdist_group("browser")]
HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    """The demo's run. Return its folder and its output."""
    write_pump((folder := tmp_path_factory.mktemp("pump")) / "in.csv")
    files = {
        "report": folder / "page.html",
        "alerts": folder / "alerts.jsonl",
        "save_model": folder / "model.dn",
    }
    driftnest.run(folder / "in.csv", folder / "out.csv", time="time", ignore="label", **files)
    return folder, pd.read_csv(folder / "out.csv")


@contextlib.contextmanager
def shown(browser, folder, width=1366, **options):
    """Open a report. Any error, dialog, request for another address or sideways scrolling fails."""
    page = browser.new_page(viewport={"width": width, "height": 900}, **options)
    address, faults = (folder / "page.html").as_uri(), []
    for name in ("pageerror", "dialog", "console"):
        page.on(name, faults.append)
    page.on(
        "request", lambda request: request.url.startswith((address, "data:")) or faults.append(request.url)
    )
    page.goto(address)
    page.wait_for_selector("body[data-ready]")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
    assert not faults


def opened(browser, frame, folder, width=1366, **options):
    frame.to_parquet(folder / "in.parquet")
    driftnest.run(folder / "in.parquet", report=folder / "page.html", **options)
    return shown(browser, folder, width)


def table(n_features=2, names="xyz"):
    rows, truth = datasets.drifting_rbf(
        24_000, n_features=n_features, changes=["birth"], change_every=12_000
    ).arrays()
    return pd.DataFrame(rows, columns=list(names[:n_features])).assign(label=truth)


def mapped_rows(page):
    return pd.DataFrame(
        page.evaluate("(({x, y, customdata: id}) => ({x, y, id}))(plane.data.findLast((t) => t.customdata))")
    )


def places_of(points, rows):
    """Each point must be one of the rows."""
    gaps = np.abs(points.to_numpy()[:, None] - rows.to_numpy()).max(axis=2)
    assert np.quantile(gaps.min(axis=1), 0.98) < 1e-4
    return gaps.argmin(axis=1)


def n_clusters_shown(page):
    return sum(mapped_rows(page).id.value_counts() > 30)


def id_of(output, state):
    return int(output.cluster[output.label == state].mode()[0])


def trace(page, name):
    return page.locator("#charts .chart").first.evaluate(
        "(chart, name) => chart.data.find((t) => t.name === name)", name
    )


def test_alerts_lead_by_severity_with_their_start_length_and_moves(browser, pump):
    raised = [alert for alert in records(pump[0] / "alerts.jsonl") if alert["kind"] != "over"]
    with shown(browser, pump[0]) as page:
        sections = page.locator("main > section:visible").evaluate_all("(all) => all.map(({id}) => id)")
        assert sections == ["alerts", "clusters", "readings", "timeline", "map", "events"]
        page.locator("#more-alerts").click()
        severities = list(map(float, page.locator("#alert-list .severity").all_text_contents()))
        assert severities == pytest.approx(
            sorted((each["severity"] for each in raised), reverse=True), abs=0.006
        )

        page.locator("#alert-order").select_option("earliest")
        first, start = page.locator("#alert-list li").first, raised[0]["time"][:16].replace("T", " ")
        expect(first.locator(".when")).to_have_text(re.compile(rf"from {start}, for 12 hours \(7\d\d rows\)"))
        assert raised[0]["summary"].startswith(
            f"Something new: {first.locator('.moves').inner_text().split(';')[0]}"
        )
        page.locator("#alert-count").get_by_text("1 not over").click()
        expect(first.locator(".when")).to_contain_text("not over")


def test_a_card_tells_a_whole_life_in_dates_with_rows_that_carry_its_id(browser, pump):
    folder, output = pump
    own = output[output.cluster == (valve := id_of(output, "blocked valve"))]
    with shown(browser, folder) as page:
        card = page.locator(f"#cluster-{valve}")
        facts = dict(zip(*(card.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
        assert facts["Size"].startswith(f"{len(own):,} rows")
        assert facts["Seen"].startswith(f"{own.time.min()[:16]} to {own.time.max()[:16]}")
        traits = {line.split()[0]: float(line.split()[1]) for line in facts["Traits"].splitlines()}
        assert traits == pytest.approx(own[["pressure_bar", "flow_l_min"]].mean().to_dict(), rel=0.01)
        expect(card.locator(".visits p")).to_have_count(3)

        lines = card.locator("tr").evaluate_all(
            "(all) => all.map((tr) => [...tr.cells].map((td) => td.textContent))"
        )
        cells = {name: values for name, *values in lines}
        examples = output.loc[[int(row.replace(",", "")) for row in cells["row"]]]
        assert examples.cluster.tolist() == [valve] * 3
        assert (cells["time"], cells["label"]) == (examples.time.tolist(), examples.label.tolist())
        assert not re.search(
            r"\brow \d",
            page.locator("#timeline, #map, #events, #alert-list").evaluate_all(
                "(all) => all.map((each) => each.innerText).join()"
            ),
        )


def test_readings_are_drawn_by_cluster_and_an_alert_zooms_in_on_what_moved(browser, pump):
    folder, output = pump
    with shown(browser, folder) as page:
        feature, rows = page.locator("#charts select").first.input_value(), trace(page, "rows")
        drawn = output.set_index("time").loc[[moment[:19] for moment in rows["x"]]]
        assert rows["y"] == pytest.approx(drawn[feature].tolist(), rel=1e-3)
        assert rows["customdata"] == drawn.cluster.tolist()
        assert (
            len(set(zip(rows["customdata"], rows["marker"]["color"], strict=True)))
            == len(set(rows["marker"]["color"]))
            == 4
        )
        assert trace(page, "alerts")["x"].count(None) == 9

        page.locator("#alert-order").select_option("earliest")
        page.get_by_text("Show the readings").nth(1).click()
        expect(page.locator("#readings")).to_be_focused()
        expect(page.locator("#close-up h3").first).to_contain_text(re.compile("vibration_mm_s|temperature_c"))
        start, end = page.locator("#close-up .chart").last.evaluate("(chart) => chart.layout.xaxis.range")
        assert "2026-03-03" < start < "2026-03-03 19" < "2026-03-04 08" < end < "2026-03-05"


def test_an_alert_a_band_an_event_and_a_point_lead_to_their_cluster(browser, pump):
    folder, output = pump
    valve, bearing, dry = (id_of(output, state) for state in ("blocked valve", "worn bearing", "running dry"))
    with shown(browser, folder) as page:
        for place, cluster in ("#alert-list", valve), ("#lanes", bearing), ("#event-list", dry):
            page.locator(f"{place} button", has_text=f"Cluster {cluster}").first.click()
            expect(page.locator(f"#cluster-{cluster}.picked")).to_be_focused()
        page.locator(f"#cluster-{valve}").get_by_text("Map").click()
        expect(page.locator("#map")).to_be_focused()
        point = (
            page.locator("#plane .scatterlayer .trace")
            .filter(has=page.locator(".point"))
            .last.locator(".point")
        )
        box = point.nth(int(np.flatnonzero(mapped_rows(page).id == valve)[-1])).bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
        expect(page.locator(f"#cluster-{valve}.picked")).to_be_focused()


def test_names_and_mutes_from_the_page_reach_the_next_run(browser, pump, tmp_path):
    folder, output = pump
    valve, bearing, name = id_of(output, "blocked valve"), id_of(output, "worn bearing"), '=Valve, "shut" é'
    with shown(browser, folder) as page:
        page.get_by_label(f"Name of cluster {valve}").fill(name)
        page.get_by_label(f"Mute cluster {bearing}").check()
        page.reload()
        expect(page.locator("#lanes")).to_contain_text(name)
        with page.expect_download() as download:
            page.locator("#download").click()
        download.value.save_as(names := tmp_path / "names.csv")
    assert "\"'=Valve" in names.read_text(encoding="utf-8")
    driftnest.run(
        folder / "in.csv", load_model=folder / "model.dn", names=names, alerts=tmp_path / "alerts.jsonl"
    )
    back = {
        alert["cluster"]: alert["name"]
        for alert in records(tmp_path / "alerts.jsonl")
        if alert["kind"] == "back"
    }
    assert (back[valve], bearing in back) == (name, False)


def test_the_keyboard_reaches_every_control_on_a_dark_phone(browser, pump):
    with shown(browser, pump[0], 360, color_scheme="dark") as page:
        controls = page.locator("a:visible, button:visible, input:visible, select:visible, summary:visible")
        controls.evaluate_all(
            "(all) => all.forEach((each) => each.addEventListener('focus', () => (each.wasReached = true)))"
        )
        for _ in range(controls.count()):
            page.keyboard.press("Tab")
        assert (
            controls.evaluate_all(
                "(all) => all.filter((each) => !each.wasReached).map((each) => each.outerHTML)"
            )
            == []
        )
        page.locator("button.lane").last.press("Enter")
        expect(page.locator("article.picked")).to_be_focused()

        colors = page.evaluate("[getComputedStyle(document.body).color, plane.layout.paper_bgcolor]")
        assert min(map(int, re.findall(r"\d+", colors[0]))) > 190
        assert max(bytes.fromhex(colors[1][1:])) < 50


def test_many_topics_show_keywords_and_texts_and_can_be_searched_and_sorted(browser, tmp_path):
    chosen = np.repeat(np.arange(120), np.arange(120) // 4 + 20)
    frame = pd.DataFrame({"body": subjects(chosen), "team": [f"desk{each}!" for each in chosen]})
    with opened(browser, frame, tmp_path, text="body") as page:
        cards = page.locator("#cards article")
        assert (cards.count(), int(page.locator("#cluster-count").inner_text().split(";")[0]) > 100) == (
            9,
            True,
        )
        expect(cards.first).to_contain_text(re.compile(r"About(s11\dw\d+, ){3}"))
        page.locator("#order").select_option("id")
        ids = [int(text.split()[1]) for text in cards.locator("h3").all_inner_texts()]
        assert ids == sorted(ids)
        page.locator("#search").fill("DESK77!")
        expect(cards).to_have_count(1)
        example, _, others = cards.locator("details:not(.visits) p").first.text_content().partition(" row ")
        assert (example in frame.body[chosen == 77].tolist(), others.endswith("team: desk77!")) == (
            True,
            True,
        )
        expect(page.locator("#map")).to_be_hidden()


def test_a_log_shows_its_templates(browser, tmp_path):
    lines = [f"Lost {number} packets" if number % 3 else f"Disk {number} is full" for number in range(900)]
    with opened(browser, pd.DataFrame({"line": lines}), tmp_path, text="line", encoder="log") as page:
        assert page.locator("#cards dd > b").all_inner_texts() == ["Lost <*> packets", "Disk <*> is full"]


def test_keys_are_ordered_by_need_and_the_page_admits_its_bound(browser, tmp_path):
    n_keys, random = 260, np.random.default_rng(0)
    sites = np.concatenate([np.repeat(np.arange(n_keys), 5), np.tile([0, 1, n_keys - 1], 700)])
    frame = pd.DataFrame({"x": random.normal(size=len(sites)), "site": [f"site {each}" for each in sites]})
    frame.loc[np.flatnonzero(sites == n_keys - 1)[400:], "x"] += 30
    frame.loc[np.flatnonzero(sites == 1)[400:500], "x"] += 30
    with opened(browser, frame, tmp_path, key="site", features="x") as page:
        assert page.locator("#key-list td:first-child").all_inner_texts()[:3] == [
            "site 259",
            "site 1",
            "site 0",
        ]
        expect(page.locator("#key-bound")).to_contain_text("256 of 260 keys alone")
        page.locator("#key-search").fill("SITE 20")
        page.locator("#key-list").get_by_role("button", name="site 200").click()
        expect(page.locator("#clusters h2")).to_contain_text("Clusters of site 200")
        assert trace(page, "rows")["y"] == pytest.approx(frame.x[sites == 200].tolist(), abs=1e-3)


def test_the_slider_and_the_play_button_move_the_map(browser, tmp_path):
    frame = table()
    with opened(browser, frame, tmp_path, label="label") as page:
        assert n_clusters_shown(page) == 5
        page.locator("#slider").fill("3")
        expect(page.locator("#moment")).to_contain_text("row 3,000 to")
        assert n_clusters_shown(page) == 4
        places = places_of(mapped_rows(page)[["x", "y"]], frame[["x", "y"]])
        assert np.histogram(places, [3000, 3250, 3500, 3750, 4000])[0].min() > len(places) / 5 > 80
        page.locator("#slider").fill("20")
        page.locator("#play").click()
        expect(page.locator("#moment")).to_contain_text("row 23,000 to")
        assert page.evaluate("trends.data.map((trace) => trace.name)") == ["share of noise", "ARI", "purity"]


def test_names_categories_keys_and_classes_stay_text_on_a_phone(browser, tmp_path):
    frame = table(3, [HOSTILE, "y", "z"])
    frame["kind"] = frame["site"] = frame["label"] = frame.label.map(
        lambda kind: HOSTILE if kind else "plain"
    )
    with opened(browser, frame, tmp_path, 390, label="label", ignore="site") as page:
        expect(page.locator("#cards")).to_contain_text(f"kind={HOSTILE}")
        page.locator("#across").select_option(label=HOSTILE)
        assert len(places_of(mapped_rows(page)[["x"]], frame[[HOSTILE]][-1000:])) > 200
        page.locator("#cards input[type=text]").first.fill(HOSTILE)
        assert not page.locator("img").count()
    with opened(browser, frame, tmp_path, 390, key="site") as page:
        page.locator("#key").select_option(label="plain")
        expect(page.locator("#moment")).to_contain_text(f"{sum(frame.site == 'plain') - 1:,}")
        assert sorted(page.locator("#key option").all_text_contents()) == [HOSTILE, "plain"]
        assert not page.locator("img").count()


def test_the_network_is_drawn_and_the_projection_holds_still(browser, tmp_path):
    with opened(browser, table(3), tmp_path, algorithm="cndenstream", parameters={"epsilon": 0.05}) as page:
        assert (
            page.evaluate("plane.data.filter((trace) => trace.mode === 'lines' && trace.x.length).length")
            == 2
        )
        last = mapped_rows(page).groupby("id").median()
        page.locator("#slider").fill("22")
        gaps = (mapped_rows(page).groupby("id").median() - last).drop(-1, errors="ignore").dropna()
        assert len(gaps) >= 5
        assert max(math.hypot(*gap) for gap in gaps.to_numpy()) < 0.05


@pytest.mark.parametrize("values", [[1.0], [5.0] * 50, [1e99, -1e99, 0.0] * 20])
def test_tiny_and_extreme_inputs_give_a_page(browser, tmp_path, values):
    with opened(browser, pd.DataFrame({"x": values}), tmp_path) as page:
        assert len(trace(page, "rows")["y"]) == len(values)
        expect(page.locator("#map")).to_be_hidden()
    with opened(browser, pd.DataFrame({"x": values, "y": values}), tmp_path) as page:
        assert len(mapped_rows(page)) == len(values)

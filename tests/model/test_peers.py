"""What a fleet knows that one machine cannot: its peers, its outages, its wear and its silent keys."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, FleetClusterer, KeyedClusterer
from driftnest.tracking.fleet import load
from tests.support import fleet_readings, records, saved_bytes

DAY = 288


def noise(n_rows, n_keys, n_readings=3, seed=0):
    return np.random.default_rng(seed).normal(100, 1, (n_rows, n_keys, n_readings))


def table_of(values):
    """A key sends nothing where its values are NaN."""
    n_rows, n_keys, n_readings = values.shape
    rows = values.reshape(-1, n_readings)
    is_sent = ~np.isnan(rows[:, 0])
    keys = np.array([f"m{key}" for key in range(n_keys)] * n_rows)
    return rows[is_sent], keys[is_sent], np.arange(n_rows).repeat(n_keys)[is_sent] * 300.0


def fitted(values, kind=FleetClusterer, **options):
    rows, keys, times = table_of(values)
    return kind(AutoStream(scale="auto", alerts=True), **options).partial_fit(rows, keys, timestamps=times)


def pages(model):
    return [alert for alert in model.alerts_ if alert.kind != "over"]


def daily(n_rows):
    return 20 * np.sin(np.arange(n_rows) * 2 * np.pi / DAY)[:, None, None]


@pytest.mark.parametrize("seed", range(2))
def test_a_fault_keeps_its_id_at_any_load(seed):
    values = noise(8 * DAY, 10, seed=seed) + daily(8 * DAY)
    values[5 * DAY + 50 :, 1, 0][:40] += 15  # Near the peak,
    values[7 * DAY + 200 :, 2, 0][:40] += 15  # and near the trough.
    model = fitted(values)
    first, second = pages(model)
    assert [(first.key, first.kind), (second.key, second.kind)] == [("m1", "new"), ("m2", "back")]
    assert first.cluster == second.cluster >= 0
    usual = np.bincount(model.labels_[model.labels_ >= 0]).argmax()
    assert np.mean(model.labels_[10 * DAY :] == usual) > 0.97
    rows, keys, _ = table_of(values[DAY : 2 * DAY])
    assert np.mean(model.predict(rows, keys) == usual) > 0.97  # With no peers to tell the load.


def test_a_key_that_falls_behind_its_peers_is_told_whatever_its_part_of_the_load():
    load = np.random.default_rng(1).normal(0, 1.5, 4000).cumsum()
    load -= np.convolve(load, np.ones(400) / 400, "same")
    values = noise(4000, 9, 1) + load[:, None, None] * np.linspace(0.5, 1.5, 9)[:, None]
    values[3000:, 8, 0] -= np.minimum(np.arange(1000) / 10, 10)
    [page] = [page for page in pages(fitted(values[:3200])) if page.raised_row > 1000]
    assert (page.key, page.cause, page.bases, page.keys) == ("m8", "peers", ("peers",), ())
    assert page.contrasts[0].value < page.contrasts[0].elsewhere
    assert "its peers suggest" in page.summary


def test_keys_that_do_not_move_together_are_not_judged_by_peers():
    values = noise(2000, 6)
    values[1500:1600, 2, 1] += 12
    assert [page.cause for page in pages(fitted(values))] == ["state"]


def outage(n_keys=20):
    values = noise(1200, n_keys)
    values[800:900, :, 0] += 30
    return values


def test_an_outage_is_over_when_its_last_key_is_back():
    values = outage()
    values[900:1000, 7, 0] += 30
    page, over = fitted(values).alerts_
    assert (len(page.keys), page.keys[0], over.ends) == (20, page.key, page.id)
    assert over.raised_time > 1000 * 300
    assert f"at {page.key} and 19 other keys" in page.summary


def test_keys_join_an_outage_that_spreads():
    values = noise(1200, 20)
    for key in range(20):
        values[800 + 4 * max(key - 4, 0) : 1000, key, 0] += 30
    page, over = fitted(values).alerts_
    assert (len(page.keys) < 10, len(over.keys)) == (True, 20)


@pytest.mark.parametrize(("reading", "start", "size"), [(0, 800, 600), (0, 850, 600), (1, 850, 30)])
def test_an_outage_hides_no_key_that_is_much_worse_or_has_something_else(reading, start, size):
    values = outage()
    values[start:900, 7, reading] += size
    alone = [page for page in pages(fitted(values)) if not page.keys]
    assert [(page.key, page.contrasts[0].feature) for page in alone] == [("m7", reading)]


def test_the_same_fault_later_on_another_key_is_no_part_of_an_open_outage():
    values = noise(1500, 20)
    values[800:, :5, 0] += 30
    values[1200:, 9, 0] += 30
    assert [page.keys or page.key for page in pages(fitted(values))][1:] == ["m9"]


@pytest.mark.parametrize("seed", range(2))
def test_small_wear_on_many_readings_adds_up(seed):
    age = np.arange(400)[:, None] - 10 * np.arange(20)
    wear = np.where((age >= 0) & (age < 200), 3 * np.exp((age.clip(0, 200) - 200) / 45), np.nan)
    told = [
        page for page in pages(fitted(noise(400, 20, 12, seed) + wear[..., None])) if page.kind != "silence"
    ]
    assert len({key for page in told for key in page.keys or [page.key]}) == 20
    assert min(page.raised_row for page in told) > 90


def test_keys_that_stop_are_told_once_and_are_over_when_all_send_again():
    values = noise(1200, 12)
    values[300:400, 3] = np.nan
    values[700:800, 5:8] = np.nan
    values[800:900, 7] = np.nan
    alerts = fitted(values).alerts_
    assert [(each.kind, set(each.keys or [each.key])) for each in alerts] == [
        (kind, keys) for keys in ({"m3"}, {"m5", "m6", "m7"}) for kind in ("silence", "over")
    ]
    assert alerts[0].raised_time < 350 * 300
    assert alerts[3].raised_time == 900 * 300


def test_a_key_with_its_own_model_that_has_stopped_is_told_at_the_end():
    values = noise(600, 3)
    values[300:, 1] = np.nan
    [alert] = fitted(values, KeyedClusterer).flush().alerts_
    assert (alert.kind, alert.key, alert.ratio) == ("silence", "m1", pytest.approx(300))


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_a_run_tells_of_a_key_that_stops(tmp_path, source):
    values = noise(600, 5)
    values[300:, 1] = np.nan
    rows, keys, times = table_of(values)
    frame = pd.DataFrame(rows, columns=list("abc")).assign(
        machine=keys, time=pd.to_datetime(times + 1.7e9, unit="s")
    )
    frame.to_csv(tmp_path / "in.csv", index=False)
    arguments = ["--key", "machine", "--fleet", "--time", "time", "--alerts", tmp_path / "a.jsonl"]
    with (tmp_path / "in.csv").open() as file:
        name = file.name if source == "file" else "-"
        subprocess.run([sys.executable, "-m", "driftnest", "run", name, *arguments], stdin=file, check=True)
    assert [(each["kind"], each["key"]) for each in records(tmp_path / "a.jsonl")] == [("silence", "m1")]


@pytest.mark.parametrize("max_idle", [None, 30_000])
def test_results_depend_neither_on_calls_nor_on_saves(max_idle):
    values = outage(8) + daily(1200)
    values[300:500, :5] = np.nan
    rows, keys, times = table_of(values)
    whole = fitted(values, max_idle=max_idle)
    model = FleetClusterer(AutoStream(scale="auto", alerts=True), max_idle=max_idle)
    cuts = np.append(
        np.random.default_rng(0).integers(len(rows), size=30), np.flatnonzero(times == 802 * 300)
    )
    labels = []
    alerts = []
    for part in np.split(np.arange(len(rows)), np.unique(cuts)):
        labels += model.partial_fit(rows[part], keys[part], timestamps=times[part]).labels_.tolist()
        alerts += model.alerts_
        model = driftnest.load(io.BytesIO(saved_bytes(model)))
    assert labels == whole.labels_.tolist()
    assert alerts == whole.alerts_
    assert max(len(alert.keys) for alert in alerts) == 8


@pytest.mark.parametrize("size", [12, 3000])
@pytest.mark.parametrize("n_rows", [8, 15])
def test_a_short_fault_pages_under_its_cluster(size, n_rows):
    values = noise(700, 8, 10)
    values[300:, 1, 0][:n_rows] += size
    values[600:, 2, 0][:n_rows] += size
    told = [(page.key, page.kind, page.cluster) for page in pages(fitted(values))]
    assert told == [("m1", "new", 1), ("m2", "back", 1)]


def test_an_outage_is_new_the_first_time_and_back_the_next():
    values = noise(1400, 30)
    values[800:850, :, 0] += 30
    values[1100:1150, :, 0] += 30
    assert [page.kind for page in pages(fitted(values))] == ["new", "back"]


def test_the_load_is_followed_through_an_outage_of_a_third_of_the_keys():
    values = noise(1000, 100) + daily(1000)
    values[800:900, ::3, 0] += 30
    [page] = [page for page in pages(fitted(values)) if page.raised_row >= 800]
    assert set(page.keys) == {f"m{key}" for key in range(0, 100, 3)}


@pytest.mark.parametrize(("n_keys", "n_hit"), [(30, 30), (60, 20)])
def test_an_outage_that_keeps_growing_pages_again_for_all_keys_at_once(n_keys, n_hit):
    values = noise(1500, n_keys)
    values[800:1300, :n_hit, 0] += np.minimum(np.arange(500) * 0.3, 30)[:, None]
    assert 1 <= len(pages(fitted(values))) <= 5


def test_rows_that_are_sorted_by_key_have_no_peers():
    values = noise(900, 12)
    values[700:760, 3, 0] += 30
    rows, keys, times = table_of(values)
    order = keys.argsort(kind="stable")
    model = FleetClusterer(AutoStream(scale="auto", alerts=True))
    model.partial_fit(rows[order], keys[order], timestamps=times[order])
    assert [(page.key, page.cause) for page in pages(model)] == [("m3", "state")]


def test_the_load_is_followed_even_if_the_first_keys_begin_at_one_value():
    values = noise(400, 12) + daily(400)
    values[1, :3] = 100 + 1e-6 * np.arange(3)[:, None]
    model = fitted(values)
    assert len(set(model.labels_[model.labels_ >= 0])) == 1
    assert not pages(model)


def test_a_silent_key_that_expires_is_not_said_to_be_back():
    values = noise(900, 8)
    values[300:, 3] = np.nan
    page, over = fitted(values, max_idle=30_000).alerts_
    assert over.summary == "m3 has expired, and is no longer watched."
    assert over.raised_time >= page.raised_time


def test_one_noisy_turn_leaves_no_load_behind():
    values = noise(400, 5)
    values[1] = 100 + np.arange(-2, 3)[:, None]
    values[39:42] = values[1]
    values[40] += 5
    assert not fitted(values).driver.members.peers.loads[:, load.LOAD].any()


@pytest.mark.parametrize(("seed", "n_rows"), [(0, 900), (0, 600), (3, 600), (2, 1140), (3, 840)])
def test_a_young_key_s_fault_leaves_nothing_for_its_own_bars(seed, n_rows):
    table = fleet_readings(6, n_rows, seed=seed).drop(columns="is_faulty")
    alerts = driftnest.run(table, time="time", key="machine", fleet=True).to_frame("alerts")
    assert alerts.query("kind != 'over'").key.tolist() == ["m1", "m3", "m4"]


@pytest.mark.parametrize("lag", [0, 1])
def test_keys_that_are_clearly_worse_than_their_outage_page_again_once(lag):
    values = noise(1200, 20)
    values[800:900, :5, 0] += 30
    for key in range(5, 20):
        values[815 + lag * (key - 5) : 950, key, 0] += 75
    first, second, *overs = fitted(values).alerts_
    assert (len(first.keys), second.severity > first.severity) == (5, True)
    assert [over.ends for over in overs] == [second.id, first.id]
    assert set(overs[0].keys).isdisjoint(first.keys)
    assert len(overs[1].keys) == 20


def test_an_outage_of_a_large_fleet_pages_as_it_begins():
    values = noise(90, 2000)
    values[60:80, :, 0] += 30
    [page] = pages(fitted(values))
    assert (page.cause, len(page.keys), page.raised_row < 65) == ("state", 2000, True)


def test_a_spike_against_the_peers_is_told_with_its_own_value():
    values = noise(6 * DAY, 10) + 2 * noise(6 * DAY, 1, seed=1)  # The load jumps at each turn.
    values[5 * DAY - 1 : 5 * DAY + 2, 1, 0] += 10, 13, 10
    [page] = pages(fitted(values))
    assert page.bases[0] == "peers"
    assert page.contrasts[0].value == pytest.approx(values[5 * DAY, 1, 0], abs=0.001)
    assert page.contrasts[0].value - page.contrasts[0].elsewhere == pytest.approx(13, abs=3)


@pytest.mark.parametrize("seed", range(3))
def test_a_load_that_comes_in_bursts_makes_no_crowd_of_clusters(seed):
    values = noise(6 * DAY, 10, seed=seed) + 8 * noise(6 * DAY, 1, seed=10 + seed)
    assert fitted(values).labels_.max() < 3


def test_a_healthy_key_that_joins_a_mature_fleet_raises_no_page():
    features = ["heat", "load", "flow"]
    past = fleet_readings(6, 900)
    fleet = FleetClusterer(AutoStream(alerts=True)).partial_fit(past[features], past.machine)
    newcomers = fleet_readings(60, 50, faulty=(), seed=1).sort_values("machine", kind="stable")
    fleet.partial_fit(newcomers[features], "new " + newcomers.machine)
    assert fleet.alerts_ == []


@pytest.mark.parametrize("start", [170, 230, 280])
def test_a_young_keys_fault_does_not_page_again_once_it_is_over(start):
    values = noise(500, 4)
    values[:, :, 0] += [-2, -1, 1, 2]  # So the peers explain much of this reading.
    values[start : start + 40, 1, 0] += 20
    rows, keys, _ = table_of(values)
    fleet = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys)
    assert [(each.key, each.kind) for each in fleet.alerts_] == [("m1", "new"), ("m1", "over")]


def test_rows_that_are_sorted_by_key_draw_a_warning():
    rows, keys, _ = table_of(noise(400, 5))
    order = np.argsort(keys, kind="stable")
    with pytest.warns(driftnest.DriftnestWarning, match="sort them by time"):
        FleetClusterer(AutoStream(alerts=True)).partial_fit(rows[order], keys[order]).flush()

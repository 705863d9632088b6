"""Many keys that share one catalog."""

import io

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, FleetClusterer, InputError
from tests.support import agreement, fleet_readings, records, saved_bytes

FEATURES = ["heat", "load", "flow"]


def fleet(**options):
    return FleetClusterer(AutoStream(alerts=True), **options)


def fed(model, table, size):
    labels, alerts = [], []
    for start in range(0, len(table), size):
        part = table[start : start + size]
        labels += model.partial_fit(part[FEATURES], part.machine).labels_.tolist()
        alerts += model.alerts_
    return labels, alerts


@pytest.mark.parametrize(("n_keys", "n_rows"), [(6, 900), (40, 600), (3000, 150)])
def test_a_fault_is_new_once_and_then_back_under_the_same_id(n_keys, n_rows):
    table = fleet_readings(n_keys, n_rows)
    labels, alerts = fed(model := fleet(), table, 50_000)
    pages = [alert for alert in alerts if alert.kind != "over"]
    assert [(alert.key, alert.kind) for alert in pages] == [("m1", "new"), ("m3", "back"), ("m4", "back")]
    lasting = {cluster for cluster, entry in model.catalog_.items() if entry.state != "merged"}
    assert {alert.cluster for alert in pages} == lasting - {labels[-1]}
    assert agreement(np.array(labels)[len(table) // 2 :], table.is_faulty[len(table) // 2 :]) > 0.8


def test_results_depend_neither_on_calls_nor_on_a_save():
    table = fleet_readings(8, 600)
    labels, alerts = fed(fleet(), table, len(table))
    first = fed(model := fleet(), table[:2345], 77)
    model.save(file := io.BytesIO())
    second = fed(driftnest.load(io.BytesIO(file.getvalue())), table[2345:], 1001)
    assert first[0] + second[0] == labels
    assert [each.summary for each in first[1] + second[1]] == [each.summary for each in alerts] != []


def test_a_new_machine_is_judged_from_its_first_rows():
    table = fleet_readings(8, 600)
    _, alerts = fed(model := fleet(), table, len(table))
    model.annotate(alerts[0].cluster, name="dry pump")
    [page] = fed(model, table[table.is_faulty][:2].assign(machine="late"), 2)[1]
    assert (page.key, page.kind, page.name, page.raised_row) == ("late", "back", "dry pump", 0)


def test_an_odd_machine_is_named_and_gets_no_cluster():
    table = fleet_readings(20, 400, faulty=())
    table.loc[table.machine == "m7", "heat"] += 5
    _, alerts = fed(model := fleet(), table, 1000)
    assert alerts == []
    assert len(model.model.clusters_) == 1
    [(key, reason)] = model.unlike_peers().items()
    assert (key, "heat" in reason) == ("m7", True)


def test_an_idle_key_is_forgotten_and_its_alert_ends():
    table = fleet_readings(6, 900, faulty=(1,))
    stop = table.index[table.is_faulty][40]
    _, alerts = fed(model := fleet(max_idle=600), table[(table.machine != "m1") | (table.index < stop)], 500)
    assert ([alert.kind for alert in alerts], "m1" in model.keys_) == (["new", "over"], False)


def test_a_run_resumes_exactly_and_its_model_watches_other_machines(tmp_path):
    table = fleet_readings(6, 900).drop(columns="is_faulty")
    options = {"key": "machine", "fleet": True, "time": "time"}
    for name, stops in ("whole", [None]), ("parts", [2000, 4000, None]):
        paths = {
            "alerts": tmp_path / f"{name}.jsonl",
            "checkpoint": tmp_path / name,
            "report": tmp_path / "r.html",
        }
        for stop in stops:
            table[:stop].to_csv(tmp_path / "in.csv", index=False)
            driftnest.run(tmp_path / "in.csv", tmp_path / f"{name}.csv", **options, **paths)
    for kind in "csv", "jsonl":
        assert (tmp_path / f"whole.{kind}").read_text() == (tmp_path / f"parts.{kind}").read_text() != ""
    (tmp_path / "names.csv").write_text(f"cluster,name\n{records(paths['alerts'])[0]['cluster']},dry pump\n")
    others = fleet_readings(5, 400, faulty=(2,), seed=1)
    others.assign(machine="x" + others.machine).to_csv(tmp_path / "new.csv", index=False)
    options |= {"load_model": tmp_path / "whole", "learn": False, "names": tmp_path / "names.csv"}
    driftnest.run(tmp_path / "new.csv", alerts=tmp_path / "a.jsonl", **options)
    told = [(each["key"], each["kind"], each["name"]) for each in records(tmp_path / "a.jsonl")]
    assert told == [("xm2", "back", "dry pump"), ("xm2", "over", "dry pump")]


def test_hosts_share_one_set_of_templates(tmp_path):
    forms = "user {} logged in", "job {} is done in 12 ms", "cache holds {} entries"
    lines = [(f"h{number % 7}", forms[number % 3].format(number)) for number in range(6000)]
    for host, start in ("h2", 3000), ("h5", 5000):
        lines[start:start] = [(host, f"ERROR disk {number} failed to write") for number in range(20)]
    pd.DataFrame(lines, columns=["host", "line"]).to_csv(tmp_path / "in.csv", index=False)
    options = {"text": "line", "encoder": "log", "key": "host", "fleet": True}
    model = driftnest.run(tmp_path / "in.csv", alerts=tmp_path / "a.jsonl", **options).model
    pages = [each for each in records(tmp_path / "a.jsonl") if each["kind"] != "over"]
    assert [(each["key"], each["kind"]) for each in pages] == [("h2", "new"), ("h5", "back")]
    assert (len(model.catalog_), len({each["cluster"] for each in pages})) == (4, 1)


def test_a_fleet_needs_a_key(tmp_path):
    fleet_readings(2, 50, faulty=()).to_csv(tmp_path / "in.csv")
    with pytest.raises(InputError, match="--key"):
        driftnest.run(tmp_path / "in.csv", fleet=True)


def machines_that_rest(seed):
    """Ten machines that are on and off by turns. One has a fault, and later another has the same."""
    random, rows = np.random.default_rng(seed), np.arange(3000)[:, None]
    is_off = (rows + random.integers(400, size=10)) // 200 % 2 == 1
    is_faulty = np.zeros((3000, 10), bool)
    is_faulty[900:1300, 1] = is_faulty[2000:2400, 3] = True
    values = random.normal([60, 3, 2], [0.5, 0.05, 0.1], (3000, 10, 3)) + random.normal(
        0, [1, 0.08, 0], (10, 3)
    )
    values += is_faulty[..., None] * [9, 0, 1.5] - is_off[..., None] * [30, 2.5, 1.8]
    return pd.DataFrame(values.reshape(-1, 3).round(2), columns=FEATURES).assign(
        machine=[f"m{key}" for key in range(10)] * 3000, is_faulty=is_faulty.ravel(), is_off=is_off.ravel()
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_machines_fault_keeps_the_id_that_its_alert_gave(seed):
    table = machines_that_rest(seed)
    labels, alerts = fed(model := fleet(), table, len(table))
    assert {alert.key for alert in alerts if alert.row > 100} == {"m1", "m3"}
    assert {alert.cluster for alert in alerts} <= model.catalog_.keys()
    assert len({(alert.key, alert.cluster, alert.raised_row) for alert in alerts}) == len(alerts)
    faulty = table.assign(cluster=labels).query("is_faulty and cluster >= 0")
    assert agreement(faulty.cluster, faulty.is_off) > 0.9
    assert not any("which few keys are" in reason for reason in model.unlike_peers().values())


@pytest.mark.parametrize("n_keys", [12, 20, 33])
def test_a_first_alert_names_a_cluster_wherever_the_window_ends(n_keys):
    _, alerts = fed(fleet(), fleet_readings(n_keys, 1000, faulty=(1,)), 10**6)
    assert (alerts[0].cluster >= 0, alerts[0].raised_row - alerts[0].row < 25) == (True, True)


def test_what_only_describes_each_key_does_not_split_the_fleet():
    table = fleet_readings(6, 900).drop(columns="is_faulty")
    table["site"] = np.where(table.machine < "m3", "north", "south")
    result = driftnest.run(table, time="time", key="machine", fleet=True)
    assert (result.columns["site"], len(result.model.catalog_)) == ("a trait of the key", 2)
    assert driftnest.run(table, time="time", key="machine").columns["site"] == "category"
    with pytest.warns(driftnest.DriftnestWarning, match="ignore='mode'"):
        driftnest.run(table.rename(columns={"site": "mode"}), time="time", key="machine", fleet=True)


def many_sensors(sizes, n_keys=8, n_rows=1200, seed=0):
    """Return ten readings for each row and key. From m1 on, each key has a fault in the first."""
    random = np.random.default_rng(seed)
    values = random.normal(100, 1, (n_rows, n_keys, 10)) + random.normal(0, 0.5, (n_keys, 10))
    is_faulty = np.zeros((n_rows, n_keys), bool)
    for key, size in enumerate(sizes, 1):
        start = n_rows * key // (len(sizes) + 1) + random.integers(n_rows // 20)
        is_faulty[start : start + np.size(size) + 39, key] = True
        values[is_faulty[:, key], key, 0] += np.pad(np.ravel(size), (0, 39), "edge")
    return values.reshape(-1, 10), [f"m{key}" for key in range(n_keys)] * n_rows, is_faulty.ravel()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "n_keys", "n_rows"),
    [([10, 10, 10], 8, 1200), ([20, 14, 26], 4, 1200), ([12, 12, 12], 500, 240), ([3000] * 3, 8, 1200)],
)
def test_a_fault_in_one_reading_of_ten_is_named_once(sizes, n_keys, n_rows, seed):
    rows, keys, is_faulty = many_sensors(sizes, n_keys, n_rows, seed)
    model = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys)
    pages = [alert for alert in model.alerts_ if alert.kind != "over"]
    assert [(each.key, each.kind) for each in pages] == [("m1", "new"), ("m2", "back"), ("m3", "back")]
    [cluster] = {each.cluster for each in model.alerts_ if each is not pages[0] or sizes[0] < 1000}
    assert max(each.raised_row - each.row for each in pages) < 20
    assert [[moved.feature for moved in each.contrasts] for each in pages] == [[0]] * 3
    assert np.mean(model.labels_[is_faulty] == cluster) > 0.9
    assert np.mean(model.labels_[~is_faulty] == cluster) < 0.001
    assert model.catalog_[cluster].n_rows == pytest.approx(is_faulty.sum(), abs=10)
    assert model.predict(rows[is_faulty][-1:], ["late"]).tolist() == [cluster]


@pytest.mark.parametrize("n_keys", [8, 300])
def test_a_small_fault_is_named_once_too(n_keys):
    rows, keys, _ = many_sensors([6, 6], n_keys, 700)
    alerts = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys).alerts_
    pages = [(alert.key, alert.kind, alert.cluster) for alert in alerts if alert.kind != "over"]
    assert pages == [("m1", "new", 1), ("m2", "back", 1)]


@pytest.mark.parametrize("seed", range(3))
def test_a_daily_cycle_of_the_whole_fleet_pages_nobody(seed):
    rows, keys, _ = many_sensors([], 10, 3000, seed)
    rows[:, :2] += 10 * np.sin(np.arange(len(rows)) // 10 * 2 * np.pi / 1440)[:, None]
    assert FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys).alerts_ == []


def test_a_fault_that_grows_keeps_its_id():
    rows, keys, is_faulty = many_sensors([np.linspace(10, 60, 200)])
    model = FleetClusterer(AutoStream(scale="auto")).partial_fit(rows, keys)
    assert len(set(model.labels_[is_faulty][2:]) - {-1}) == 1


@pytest.mark.parametrize("seed", range(4))
def test_excursions_depend_neither_on_calls_nor_on_saves_nor_on_alerts(seed):
    rows, keys, _ = many_sensors([12, np.linspace(-9, -50, 90), 12, 40], 5, 700, seed)
    whole = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys)
    model, labels = FleetClusterer(AutoStream(scale="auto")), []
    for part in np.split(
        np.arange(len(rows)), np.sort(np.random.default_rng(seed).integers(len(rows), size=60))
    ):
        labels += model.partial_fit(rows[part], [keys[place] for place in part]).labels_.tolist()
        model = driftnest.load(io.BytesIO(saved_bytes(model)))
    assert labels == whole.labels_.tolist()
    assert len(set(labels) - {-1}) >= 4


def test_heavy_tails_page_no_more_in_a_fleet_than_with_a_model_for_each_key():
    rows, keys = np.random.default_rng(0).standard_t(5, (24_000, 10)), [f"m{key}" for key in range(12)] * 2000
    shared, apart = (
        len(kind(AutoStream(scale="auto", alerts=True)).partial_fit(rows + 50, keys).alerts_)
        for kind in (FleetClusterer, driftnest.KeyedClusterer)
    )
    assert shared <= apart


@pytest.mark.parametrize("n_keys", [25, 100, 130, 300])
def test_a_fault_of_the_whole_fleet_is_one_cluster_and_one_page(n_keys):
    rows, keys, _ = many_sensors([], n_keys, 200)
    rows[100 * n_keys : 150 * n_keys, 0] += 15
    alerts = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys).alerts_
    page, over = alerts
    assert (page.cause, page.keys[0], set(page.keys)) == ("state", page.key, set(keys))
    assert (over.ends, over.cluster, over.keys) == (page.id, page.cluster, page.keys)


def pages_of(rows, keys, **times):
    model = FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys, **times)
    return model, [(each.key, each.kind, each.cluster) for each in model.alerts_ if each.kind != "over"]


def test_the_first_of_many_faults_is_still_known():
    rows, keys, _ = many_sensors([], 100, 660)
    values = rows.reshape(660, 100, 10)
    for key in range(70):
        values[120 + 5 * key :, key, key % 10][:25] += 15 * (-1) ** (key // 10) * 3 ** (key // 20)
    values[600:625, 80, 0] += 15
    pages = pages_of(rows, keys)[1]
    assert pages[-1] == ("m80", "back", pages[0][2])


def test_a_fault_that_makes_its_reading_heavy_tailed_keeps_its_id_and_its_level():
    rows, keys, _ = many_sensors([], 20, 150)
    rows.reshape(150, 20, 10)[15:55, 9, 1] += 3000
    model, pages = pages_of(rows, keys)
    assert pages == [("m9", "new", 1)]
    assert model.catalog_[1].profile.center[1] == pytest.approx(3100, rel=0.01)


def test_a_fault_keeps_its_id_through_a_long_pause():
    rows, keys, _ = many_sensors([], 2, 1500)
    rows.reshape(1500, 2, 10)[814:964, 0, 3] += 12
    model, pages = pages_of(rows, keys, timestamps=np.arange(3000) // 2 * 60 + 1e7 * (np.arange(3000) > 1700))
    assert pages == [("m0", "new", 1), ("m1", "silence", -1)]
    assert model.catalog_[1].n_rows == pytest.approx(150, abs=3)


def test_an_excursion_of_the_whole_fleet_becomes_its_usual_state():
    rows, keys, _ = many_sensors([], 6, 3500)
    values = rows.reshape(3500, 6, 10)
    values[400:, :, 0] += 100
    values[2500:2560, 2, 0] += 40
    values[3000:3060, 3, 0] += 40
    model, pages = pages_of(rows, keys)
    assert pages[1:] == [("m2", "new", 2), ("m3", "back", 2)]
    assert model.catalog_[0].state == "dormant"


def test_a_fault_in_a_category_of_a_large_fleet_gets_a_cluster():
    """A key's rows lie a window apart, so only their run can form a cluster."""
    n_keys = 1000
    rows, keys, _ = many_sensors([], n_keys, 60)
    is_faulty = (np.array(keys) == "m7") & (np.arange(len(keys)) > 20 * n_keys)
    table = pd.DataFrame(rows[:, :2], columns=["a", "b"]).assign(
        mode=np.where(is_faulty, "jammed", "running")
    )
    labels = FleetClusterer(AutoStream()).partial_fit(table, keys).labels_
    assert labels[is_faulty][-1] >= 0
    assert np.mean(labels[~is_faulty] == labels[is_faulty][-1]) < 0.001


def test_the_second_rows_of_a_large_healthy_fleet_page_nobody():
    rows, keys, _ = many_sensors([], 30_000, 4)
    assert FleetClusterer(AutoStream(scale="auto", alerts=True)).partial_fit(rows, keys).alerts_ == []

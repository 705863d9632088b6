"""Each cause of an alert, and the look-alikes that must stay quiet."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftnest
from driftnest import AutoStream, InputError, TopicStream
from tests.support import blobs, command, records, saved_bytes, state_of

DAY, MONDAY = 288, np.datetime64("2026-03-02T00:00:00")  # Rows are five minutes apart.


def noise(n_rows, level=0.0, spread=1.0, seed=0):
    return np.random.default_rng(seed).normal(level, spread, n_rows)


def dates(n_rows):
    return MONDAY + np.arange(n_rows) * np.timedelta64(5, "m")


def alerts_of(times=None, model=None, **columns):
    model = AutoStream(alerts=True, scale="auto") if model is None else model
    alerts = model.partial_fit(pd.DataFrame(columns), timestamps=times).alerts_
    assert {alert.ends for alert in alerts if alert.kind == "over"} <= {alert.id for alert in alerts}
    return alerts


def pages(alerts, after=0):
    return [(each.kind, each.cause) for each in alerts if each.kind != "over" and each.raised_row >= after]


def nightly(n_days, skipped=None, shift=0):
    network = noise(n_days * DAY, 40, 4)
    for day in set(range(n_days)) - {skipped}:
        start = day * DAY + 60 - shift * (day >= 27)
        network[start : start + 40] += 700
    return network


@pytest.mark.parametrize(("size", "n_rows", "delay"), [(1000, 1, 1), (15, 1, 1), (15, 5, 5)])
def test_a_spike_is_raised_when_its_reading_is_back(size, n_rows, delay):
    amps = noise(5000, 12, 0.2)
    amps[3500 : 3500 + n_rows] += 0.2 * size
    spike, over = alerts_of(amps=amps, volts=noise(5000, 230, seed=1))
    assert (spike.kind, spike.cause, spike.cluster, spike.row) == ("new", "spike", -1, 3500)
    assert (spike.raised_row, over.n_rows) == (3500 + delay, n_rows)
    assert spike.summary.startswith("A spike: amps is ")
    assert spike.summary.endswith("(usually 12).")


def test_a_glaring_step_does_not_wait_for_a_cluster():
    [alert] = alerts_of(amps=noise(5000, 12, 0.2) + 200 * (np.arange(5000) >= 3500))
    assert (alert.cause, alert.raised_row) == ("shift", 3503)


@pytest.mark.parametrize(("gap", "n_later"), [(5000, 3), (60, 0)])
def test_a_spike_is_news_again_after_days_but_not_every_hour(gap, n_later):
    latency = noise(19_000, 40, 2)
    latency[3000::gap] += 100
    assert pages(alerts_of(latency=latency), after=4000) == [("new", "spike")] * n_later


def test_a_heavy_tail_sets_its_own_bar():
    sizes = np.random.default_rng(7).lognormal(5, 1, 40_000)
    alerts = [each for each in alerts_of(size=sizes) if each.kind == "new" and each.row >= 5000]
    assert len(alerts) <= np.count_nonzero(sizes[5000:] > sizes.mean() + 6 * sizes.std()) / 5
    assert sum(each.severity >= 0.6 for each in alerts) <= 3


def test_wear_is_told_again_as_it_grows_and_is_not_over_while_the_machine_rests():
    n_rows = 40 * DAY
    is_on, wear = np.arange(n_rows) % DAY >= 130, (np.arange(n_rows) - 20 * DAY).clip(0) / (20 * DAY)
    readings = {
        "vibration": noise(n_rows, is_on * (2.1 + wear), 0.05),
        "amps": noise(n_rows, 12 * is_on, 0.1, 1),
    }
    shifts = [each for each in alerts_of(dates(n_rows), **readings) if each.row > DAY]
    assert {(each.kind, each.cause) for each in shifts} == {("new", "shift")}
    assert 2 <= len(shifts) <= 3
    assert shifts[0].summary.startswith("A shift: vibration is 2.2")
    assert shifts[0].summary.endswith("(usually 2.1 in this state).")
    assert shifts[1].severity > shifts[0].severity


def test_a_new_reference_ends_a_shift(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    level = noise(16_000, 20 + (np.arange(16_000) - 5000).clip(0, 5000) / 900)
    for name, part in ("a.csv", level[:12_000]), ("b.csv", level[12_000:]):
        pd.DataFrame({"level": part}).to_csv(name, index=False)
    options = "--checkpoint", "state", "--alerts", "alerts.jsonl"
    assert command("run", "a.csv", *options).returncode == 0
    assert [each["cause"] for each in records("alerts.jsonl")] == ["shift"]
    assert command("run", "a.csv", "b.csv", *options, "--reset-reference").returncode == 0
    assert [each["kind"] for each in records("alerts.jsonl")] == ["new", "over"]


def test_a_reading_is_stuck_only_if_it_used_to_vary():
    temp = noise(4000, 21, 0.3).round(2)
    temp[2000:2400] = 21.05
    stuck, over = alerts_of(temp=temp, setpoint=np.full(4000, 21.0), coarse=noise(4000, 7, 0.3, 1).round())
    assert (stuck.cause, stuck.row, over.n_rows) == ("stuck", 2000, pytest.approx(400, abs=20))
    assert stuck.summary.startswith("A stuck reading: temp has been 21.05 for ")
    assert stuck.raised_row < 2050


def test_a_nightly_job_is_quiet_unless_it_runs_at_noon_or_not_at_all():
    network = nightly(20, skipped=17)
    network[14 * DAY + 144 : 14 * DAY + 184] += 700
    alerts = [each for each in alerts_of(dates(20 * DAY), network=network) if each.raised_row > 5 * DAY]
    assert pages(alerts) == [("back", "schedule"), ("silence", "missing")]
    assert [each.cluster for each in alerts] == [1] * 4


def test_a_time_zone_keeps_a_job_regular_when_the_clocks_change():
    times, network = dates(31 * DAY), nightly(31, shift=12)  # Summer time begins on day 27.
    counts = [
        len(pages(alerts_of(times, AutoStream(alerts=True, timezone=zone), network=network), after=9 * DAY))
        for zone in ("Europe/Berlin", None)
    ]
    assert counts[0] == 0 < counts[1]


def test_a_stream_surges_and_stops():
    gaps = np.random.default_rng(0).exponential(1.0, 9000)
    gaps[4000:4600] /= 20
    gaps[7000] = 900
    alerts = alerts_of(gaps.cumsum(), level=noise(9000))
    assert pages(alerts) == [("new", "rate"), ("silence", "missing")]
    assert [each.kind for each in alerts[1::2]] == ["over"] * 2
    assert (alerts[0].cluster, alerts[2].row) == (-1, 6999)


@pytest.mark.parametrize("kind", ["numbers", "log"])
def test_a_cluster_surges_and_stops(kind):
    truth = np.random.default_rng(0).choice(3, 9000, p=[0.6, 0.35, 0.05])
    truth[3000:3100] = 2
    truth[6000:7000] %= 2
    lines = np.array(["served page", "cache was hit", "heart still beats now"])[truth]
    rows = blobs([(0, 0)], 9000)[0] + np.array([(0, 0), (10, 0), (0, 10)])[truth]
    model = AutoStream(alerts=True) if kind == "numbers" else TopicStream("log", alerts=True)
    alerts = model.partial_fit(rows if kind == "numbers" else lines).alerts_
    assert pages(alerts) == [("back", "rate"), ("silence", "missing")]
    assert [each.cluster for each in alerts] == [model.labels_[3050]] * 4


def test_sensitivity_changes_alerts_and_no_label():
    level = noise(20_000)
    for place, size in enumerate(np.geomspace(1.5, 20, 9), 1):
        level[place * 2000 : place * 2000 + 4] += size
    models = [AutoStream(alerts=True, sensitivity=each) for each in (0.4, 1, 2.5)]
    counts = [len(pages(alerts_of(model=model, level=level))) for model in models]
    assert 0 < counts[0] < counts[1] < counts[2]
    np.testing.assert_array_equal(models[0].labels_, models[2].labels_)


def test_severity_grows_with_size_and_does_not_saturate():
    def severity(size):
        return alerts_of(level=noise(2000) + size * (np.arange(2000) == 1500))[0].severity

    severities = list(map(severity, (10, 100, 1e4, 1e6)))
    assert min(np.diff(severities)) > 0.02


@pytest.mark.parametrize("wrong", [{"sensitivity": 0}, {"timezone": "Mars/Olympus"}])
def test_wrong_settings_are_refused_at_any_time(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        AutoStream(alerts=True).partial_fit([[0.0]]).set_params(**wrong).partial_fit([[0.0]])


@settings(max_examples=6)
@given(cuts=st.lists(st.integers(1, 9 * DAY - 1), max_size=6), step=st.sampled_from([1, 24]))
def test_cuts_and_restarts_change_no_cause(cuts, step):
    rows, times = (
        np.column_stack([nightly(9, skipped=7), noise(9 * DAY, seed=1)]),
        dates(9 * DAY * step)[::step],
    )
    rows[1000, 1], rows[1300:1400, 1] = 30, 0.1
    whole, model, alerts = (
        AutoStream(alerts=True).partial_fit(rows, timestamps=times),
        AutoStream(alerts=True),
        [],
    )
    for part in np.split(np.arange(len(rows)), sorted(cuts)):
        alerts += model.partial_fit(rows[part], timestamps=times[part]).alerts_
        model = driftnest.load(io.BytesIO(saved_bytes(model)))
    assert (alerts, state_of(model)) == (whole.alerts_, state_of(whole))
    assert {each.cause for each in alerts} >= {"spike", "stuck"}


@pytest.mark.parametrize("n_rows", [1, 4, 8, 12, 16, 20, 25, 30, 40, 200])
def test_a_large_fault_of_any_length_pages_once(n_rows):
    rows = np.random.default_rng(0).normal([60, 3], [1, 0.1], (5000, 2))
    rows[3500 : 3500 + n_rows, 0] += 35
    alerts = AutoStream(scale="auto", alerts=True).partial_fit(rows).alerts_
    assert [(each.kind, each.row) for each in alerts] == [("new", 3500), ("over", 3500)]


def test_hourly_rows_have_a_schedule_within_two_weeks():
    hours = np.arange(24 * 20)
    load = noise(len(hours), np.where((hours % 24 > 8) & (hours % 24 < 18), 80, 20), 0.4)
    load[15 * 24 + 1 : 15 * 24 + 4] += 60
    alerts = alerts_of(MONDAY + hours * np.timedelta64(1, "h"), load=load)
    assert [each.row for each in alerts if each.row > 7 * 24] == [15 * 24 + 1] * 2


def test_a_page_after_many_glitches_gives_a_value_that_occurred():
    heat = noise(6000, 60)
    heat[1000:3000:500] = -999
    heat[4000:4010] += 60
    [page] = [each for each in alerts_of(heat=heat) if each.kind != "over" and each.row > 3500]
    assert page.contrasts[0].value == pytest.approx(120, abs=4)


def test_a_fault_is_compared_with_the_healthy_level_and_not_with_an_earlier_fault():
    heat = noise(7000, 60, 0.3)
    heat[2000:2500] += 15
    heat[5000:5500] += 9
    alerts = [each for each in alerts_of(heat=heat) if each.kind != "over"]
    assert [each.contrasts[0].elsewhere for each in alerts] == pytest.approx([60, 60], abs=0.5)


def test_what_is_usual_is_never_the_level_of_an_old_incident():
    heat = noise(6000, 50, 0.5)
    heat[2000:2150] += 29
    heat[5000] = 65  # Nearer to that incident's cluster than to the usual one.
    [spike] = [each for each in alerts_of(heat=heat) if each.kind == "new" and each.row == 5000]
    assert spike.contrasts[0].elsewhere == pytest.approx(50, abs=1)


def test_wear_that_ends_after_rests_has_a_duration_that_fits_its_rows():
    rows = np.arange(40 * DAY)
    is_on = rows % DAY >= 200
    is_worn = (rows > 20 * DAY) & (rows < 30 * DAY)
    wear = is_worn * (rows - 20 * DAY) / (20 * DAY)
    times = dates(len(rows))
    vibration = noise(len(rows), is_on * (2.1 + wear), 0.05)
    alerts = alerts_of(times, vibration=vibration, amps=noise(len(rows), 12 * is_on, 0.1, 1))
    overs = [each for each in alerts if each.kind == "over" and each.row > 20 * DAY]
    assert overs
    for over in overs:
        assert over.duration == pytest.approx((over.n_rows - 1) * 86_400 / DAY)

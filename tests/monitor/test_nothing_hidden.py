"""No fault is hidden by another alert, by a glitch, or by a rule for another reading."""

import numpy as np
import pandas as pd
import pytest

from driftnest import AutoStream


def sensors(n_rows, names="abcd"):
    return pd.DataFrame(np.random.default_rng(3).normal(20, 1, (n_rows, len(names))), columns=list(names))


def pages(table, model=None):
    model = model or AutoStream(alerts=True)
    return [each for each in model.partial_fit(table).alerts_ if each.kind != "over"]


def leads(alerts):
    return [each.contrasts[0].feature for each in alerts]


@pytest.mark.parametrize("gap", [40, 100, 1000])
@pytest.mark.parametrize("size", [12, 40])
def test_a_second_fault_pages_during_the_first(gap, size):
    table = sensors(6000)
    table.loc[3000:, "a"] += 12
    table.loc[3000 + gap : 3080 + gap, "c"] -= size
    first, second = pages(table)
    assert leads([first, second]) == ["a", "c"]
    assert second.raised_row < 3040 + gap


def test_an_over_waits_for_its_own_readings():
    table = sensors(6000)
    table.loc[3000:3999, "a"] += 15
    table.loc[3300:3499, "b"] += 15
    alerts = AutoStream(alerts=True).partial_fit(table).alerts_
    overs = [each for each in alerts if each.kind == "over"]
    assert leads(overs) == ["b", "a"]
    assert [each.n_rows for each in overs] == pytest.approx([200, 1000], abs=5)


def test_each_of_many_dead_sensors_is_told():
    names = [f"s{number}" for number in range(25)]
    table = sensors(18_000, names)
    for place, name in enumerate(names):
        table.loc[3000 + 500 * place :, name] = 20.5
    alerts = pages(table)
    assert leads(alerts) == names
    assert {each.cause for each in alerts} == {"stuck"}


def test_a_glitch_blinds_nothing():
    table = sensors(9000)
    table.loc[3000, "b"] = 2.0**32
    table.loc[3500:3502, "b"] += 20
    assert [each.row for each in pages(table)] == [3000, 3500]


def test_a_quiet_rule_holds_only_for_its_reading():
    table = sensors(9000)
    table.loc[[3000, 5000, 7000], "a"] += 30
    table.loc[7000, "b"] += 20
    model = AutoStream(alerts=True)
    [alert] = pages(table[:4000], model)
    model.mark_false(alert)
    assert [(each.row, each.contrasts[0].feature) for each in pages(table[4000:], model)] == [(7000, "b")]


def test_each_short_visit_of_a_named_fault_pages():
    table = sensors(12_000)
    table.loc[2000:2299, "a"] += 15
    starts = list(range(4000, 12_000, 800))
    for start in starts:
        table.loc[start : start + 14, "a"] += 15
    model = AutoStream(alerts=True)
    [alert] = pages(table[:3000], model)
    model.annotate(alert.cluster, name="hot")
    assert [(each.name, each.row) for each in pages(table[3000:], model)] == [("hot", row) for row in starts]


def test_a_reading_that_is_wrong_for_the_others_is_told_with_their_prediction():
    table = sensors(6000) / 10
    load = 30 * np.sin(np.arange(6000) / 20)
    table["a"] += load
    table["b"] += 2 * load
    table["c"] -= load
    table.loc[4000:4199, "b"] += 5
    [alert] = pages(table)
    lead = alert.contrasts[0]
    assert (alert.cause, lead.feature, alert.bases[0]) == ("relation", "b", "others")
    assert lead.value - lead.elsewhere == pytest.approx(5, abs=1)
    assert "the other readings predict" in alert.summary

"""Run each example as its docstring says, and check what it tells."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import SHARED, needs_shared

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True).splitlines()


def test_crowds_come_and_go_and_only_the_same_place_returns():
    told = [line.split(" ", 1) for line in output_of("hot_spots.py")]
    arrivals = dict.fromkeys(tuple(pair) for pair in told if pair[1].startswith(("birth", "return")))
    assert [what for _, what in arrivals] == [
        "birth near the station",
        "birth near the market",
        "birth near the stadium",
        "return near the market",
    ]
    minutes = [60 * int(when[:2]) + int(when[3:]) for when, _ in arrivals]
    assert minutes == pytest.approx([60 * hour for hour in (6, 9, 17, 20)], abs=1)
    deaths = [what.split()[-1] for _, what in told if what.startswith("death")]
    assert sorted(deaths) == ["market", "market", "stadium", "station"]


@needs_shared
def test_the_smurf_and_neptune_floods_are_announced_across_a_restart():
    first, *alerts = output_of("network_attacks.py", SHARED / "data" / "kddcup99.parquet")
    stopped, finished = (int(count.replace(",", "")) for count in re.findall(r"\d+,\d+", first))
    assert stopped < finished == 494_021
    assert any(re.match(r"Row 7,\d+: new icmp, flag SF: .+", alert) for alert in alerts)
    assert any(re.match(r"Row 53,\d+: new tcp, flag S0: .*serror_rate", alert) for alert in alerts)


@needs_shared
def test_topics_are_found_in_questions():
    *events, last = output_of("topics.py", SHARED / "field" / "topics" / "banking.parquet")
    assert any(re.search(r"birth of (\w+, )*exchange", event) for event in events)
    assert 15 <= int(last.split()[0]) <= 60

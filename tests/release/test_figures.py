"""Floors under the headline figures, a little below them, since another processor acts as another seed."""

import numpy as np
import pytest

from benchmarks import alerts, incidents, pages, raw
from tests.support import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]
FIELD = SHARED / "field"


@pytest.mark.parametrize(
    ("labels", "floors"), [("settled", [0.68, 0.66, 0.55]), ("immediate", [0.64, 0.64, 0.52])]
)
def test_raw_streams(labels, floors):
    scores = [raw.measure(FIELD / f"{name}.parquet", labels=labels)[:3] for name in raw.STREAMS]
    assert (np.mean(scores, axis=0) > floors).all()


def test_pages():
    scores = pages.overall(pages.measure(SHARED / "wide/pages", seeds=[0]))
    assert scores.f1 > 0.52
    assert scores.n_false < 420
    assert scores.ranks > 0.66


def test_episodes():
    assert np.mean([alerts.measure(FIELD / f"{name}.parquet", 0)[0] for name in alerts.STREAMS]) > 0.44


@pytest.mark.parametrize(("name", "floor"), [("nab", 60), ("shifts", 50), ("wear", 80)])
def test_incidents(name, floor):
    assert incidents.measure(SHARED / "incidents" / name)[0] > floor


@pytest.mark.parametrize(("name", "floor"), [("banking", 0.63), ("news", 0.78), ("news_by_topic", 0.85)])
def test_topics(name, floor):
    assert raw.measure(FIELD / "topics" / f"{name}.parquet", text="text")[0] > floor

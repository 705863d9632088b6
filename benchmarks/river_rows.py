"""A loop of predict_one and learn_one, beside River's DBSTREAM at its best radius."""

from river.cluster import DBSTREAM

import driftnest
from benchmarks.data import load, print_table
from benchmarks.speed import best_seconds
from driftnest.api.algorithms import CLASS_NAMES
from driftnest.integrations.river import RiverClusterer

DBSTREAM_RADIUS = {"1cdt": 0.18, "4cr": 0.15, "4ce1cf": 0.072}


def measure(name, folder):
    rows = [dict(enumerate(row)) for row in load(name, folder, 16_000)[0].tolist()]

    def loop(model):
        for row in rows:
            model.predict_one(row)
            model.learn_one(row)

    jobs = [
        lambda name=name: loop(RiverClusterer(getattr(driftnest, name)())) for name in CLASS_NAMES.values()
    ]
    peer, *ours = best_seconds([lambda: loop(DBSTREAM(DBSTREAM_RADIUS[name])), *jobs])
    return name, f"{len(rows) / peer:,.0f}", *(f"{peer / seconds:.1f}x" for seconds in ours)


def main(folder):
    print_table(
        ("data", "DBSTREAM rows/s", *CLASS_NAMES.values()),
        (measure(name, folder) for name in DBSTREAM_RADIUS),
    )

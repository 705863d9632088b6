"""Learning and labeling on one thread, as a ratio to scikit-learn's DBSCAN on each 1,000-row window."""

import time

from sklearn.cluster import DBSCAN

from benchmarks.data import load, print_table
from driftnest import ACSC, AutoStream, CNDenStream, DenStream

# The settings at which DBSCAN scores best on each stream.
DBSCAN_SETTINGS = {"4cr": (0.074, 15), "4ce1cf": (0.025, 5), "kddcup99": (1.0, 5), "covertype": (0.5, 5)}
ACSC_EPSILON = {"4cr": 0.3, "4ce1cf": 0.25, "kddcup99": 2.05, "covertype": 1.0}
# The radii at which River's DenStream scores best.
FADING_EPSILON = {"4cr": 0.18, "4ce1cf": 0.14, "kddcup99": 0.51, "covertype": 0.4}


def best_seconds(jobs, repeats=3):
    """Time the jobs in turn, so that a slow spell of the machine hits them all."""
    seconds = [[] for _ in jobs]
    for _ in range(repeats):
        for job, spent in zip(jobs, seconds, strict=True):
            began = time.process_time()
            job()
            spent.append(time.process_time() - began)
    return [min(spent) for spent in seconds]


def models_for(name):
    return {
        "AutoStream": AutoStream,
        "ACSC": ACSC,
        "CNDenStream": CNDenStream,
        "DenStream": DenStream,
        "ACSC, fixed": lambda: ACSC(ACSC_EPSILON[name]),
        "CNDenStream, fixed": lambda: CNDenStream(FADING_EPSILON[name]),
        "DenStream, fixed": lambda: DenStream(FADING_EPSILON[name]),
    }


def measure(name, folder):
    rows, _ = load(name, folder, 60_000)
    epsilon, min_samples = DBSCAN_SETTINGS[name]

    def peer():
        for start in range(0, len(rows), 1000):
            DBSCAN(epsilon, min_samples=min_samples).fit(rows[start : start + 1000])

    jobs = [lambda make=make: make().partial_fit(rows) for make in models_for(name).values()]
    peer_seconds, *ours = best_seconds([peer, *jobs])
    return name, f"{len(rows) / peer_seconds:,.0f}", *(f"{peer_seconds / seconds:.1f}x" for seconds in ours)


def main(folder):
    print_table(
        ("data", "DBSCAN rows/s", *models_for("4cr")), (measure(name, folder) for name in DBSCAN_SETTINGS)
    )

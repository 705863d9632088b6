"""Public data sets, prepared the same way for every algorithm."""

import numpy as np

from driftnest import datasets
from driftnest.datasets.public import scaled_to_unit

SHUFFLED = ("chameleon_t4_8k", "chameleon_t7_10k", "d31", "unbalance")
EMBEDDINGS = "stackoverflow_titles"
DRIFTING = "1cdt", "2cht", "4cr", "4ce1cf", "1csurr", "gears_2c_2d", "ug_2c_2d"
STREAMS = *DRIFTING, *SHUFFLED, "kddcup99", "covertype", "shuttle", "pendigits", "outdoor", EMBEDDINGS


def load(name, folder, n_rows=None):
    """Return features scaled to [0, 1], and classes. Sets with no order are shuffled."""
    rows, classes = (array[:n_rows] for array in datasets.load(name, data_dir=folder, scaled=False))
    order = np.random.default_rng(0).permutation(len(rows)) if name in SHUFFLED else np.arange(len(rows))
    return (rows if name == EMBEDDINGS else scaled_to_unit(rows))[order], classes[order]


def print_table(headings, rows):
    for cells in (headings, ["---"] + ["--:"] * (len(headings) - 1)):
        print("| " + " | ".join(cells) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()

"""Public data sets, prepared the same way for every algorithm."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHUFFLED = ("chameleon_t4_8k", "chameleon_t7_10k", "d31", "unbalance")
EMBEDDINGS = "stackoverflow_titles"
DRIFTING = "1cdt", "2cht", "4cr", "4ce1cf", "1csurr", "gears_2c_2d", "ug_2c_2d"
STREAMS = *DRIFTING, *SHUFFLED, "kddcup99", "covertype", "shuttle", "pendigits", "outdoor", EMBEDDINGS


def load(name, folder, n_rows=None):
    """Return features scaled to [0, 1], and classes. Text is numbered by first appearance."""
    table = pq.read_table(folder / f"{name}.parquet")[:n_rows]
    features = [column for column in table.column_names if column not in ("label", "animal_name")]
    rows = np.column_stack([_numbers(table[column]) for column in features]).astype(np.float64)
    classes = table["label"].combine_chunks().dictionary_encode().indices.to_numpy()
    if name != EMBEDDINGS:
        rows -= rows.min(axis=0)
        rows /= np.where(rows.max(axis=0) > 0, rows.max(axis=0), 1)
    if name in SHUFFLED:
        order = np.random.default_rng(0).permutation(len(rows))
        return rows[order], classes[order]
    return rows, classes


def _numbers(column):
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return column.combine_chunks().dictionary_encode().indices.to_numpy()
    return column.to_numpy()


def print_table(headings, rows):
    for cells in (headings, ["---"] + ["--:"] * (len(headings) - 1)):
        print("| " + " | ".join(cells) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()

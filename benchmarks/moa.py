"""CluStream and ClusTree beside MOA's, at MOA's default settings, with k the number of classes."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import load, print_table
from benchmarks.quality import score_labels
from benchmarks.speed import best_seconds
from driftnest import CluStream, ClusTree

STREAMS = "1cdt", "4cr", "4ce1cf", "ug_2c_2d", "kddcup99", "covertype", "pendigits"
# MOA's ClusTree fades a weight to 0.05 over its horizon of 1,000 rows.
MODELS = {
    "CluStream": lambda k: CluStream(k, max_micro_clusters=100, horizon=1000),
    "ClusTree": lambda k: ClusTree(k, max_height=8, half_life=1000 / np.log2(20)),
}


def measure(name, stream, folder, jar):
    rows, classes = load(stream, folder, 60_000)
    rows, k = rows[: len(rows) // 1000 * 1000], len(set(classes))
    harness = Path(__file__).with_name("MoaRun.java")
    command = ["java", "-cp", jar, harness, name, *map(str, (k, *rows.shape))]
    output = subprocess.check_output(command, input=rows.astype(">f8").tobytes()).split()
    learning, everything, *labels = map(float, output[-len(rows) - 2 :])
    model = MODELS[name](k).partial_fit(rows)
    [seconds] = best_seconds([lambda: MODELS[name](k).partial_fit(rows)])
    scores = (f"{score_labels(classes, np.array(found, int))[0]:.2f}" for found in (model.labels_, labels))
    return f"{name}, {stream}", *scores, f"{everything / seconds:.1f}x", f"{learning / seconds:.1f}x"


def main(folder):
    with tempfile.TemporaryDirectory() as place:
        # Only the jar is needed, not the package's heavy dependencies.
        subprocess.run(
            ["uv", "pip", "install", "-q", "--no-deps", "--target", place, "capymoa==0.15.1"], check=True
        )
        jar = Path(place, "capymoa", "jar", "moa.jar")
        print_table(
            ("", "window ARI", "MOA's", "speed", "against MOA's learning alone"),
            (measure(name, stream, folder, jar) for name in MODELS for stream in STREAMS),
        )

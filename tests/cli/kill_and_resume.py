"""Kill a run at 20 random moments and resume it each time. Forked children start in milliseconds."""

import os
import random
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import pyarrow.parquet as pq

import driftnest
from driftnest.io import text
from driftnest.pipeline import pacing

text.BLOCK_CHARACTERS, pacing._GATHERED_VALUES = 25_000, 5000
algorithm, output, key = sys.argv[1:]


def run(folder, **options):
    Path(folder).mkdir(exist_ok=True)
    files = {"events": f"{folder}/events.jsonl", "bad_rows": f"{folder}/bad.jsonl"}
    files["alerts"] = f"{folder}/alerts.jsonl"
    driftnest.run(
        "in.csv",
        f"{folder}/{output}",
        algorithm=algorithm,
        key=key or None,
        on_bad_row="skip",
        **files,
        **options,
    )


def results(folder):
    path = Path(folder, output)
    rows = pq.read_table(path) if output.endswith("parquet") else path.read_bytes()
    return rows, *(Path(folder, f"{name}.jsonl").read_bytes() for name in ("events", "bad", "alerts"))


run("plain")
began = time.perf_counter()
run("whole", checkpoint="whole/state", checkpoint_every=0)
seconds, n_kills, is_finished = time.perf_counter() - began, 0, False
assert all(map(len, results("plain")))
random.seed(0)
while n_kills < 20 or not is_finished:
    if not (child := os.fork()):
        try:
            run("broken", checkpoint="broken/state", checkpoint_every=random.choice([0, seconds / 20]))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if n_kills < 20:
        time.sleep(random.uniform(0, seconds / 2))
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    n_kills, is_finished = n_kills + (status != 0), status == 0
    if is_finished:
        assert results("broken") == results("plain")
        shutil.rmtree("broken")

"""Watch network traffic for new kinds of connection, and survive a restart halfway.

python examples/network_attacks.py kddcup99.parquet
"""

import json
import sys
import tempfile
import threading
from pathlib import Path

import driftnest

stop = threading.Event()


def stop_halfway(n_read, n_rows):
    if 2 * n_read >= n_rows:
        stop.set()


with tempfile.TemporaryDirectory() as folder:
    events = Path(folder, "events.jsonl")
    job = {"label": "label", "log": ["src_bytes", "dst_bytes"], "events": events, "checkpoint": folder}
    first = driftnest.run(sys.argv[1], **job, progress=stop_halfway, stop=stop)
    second = driftnest.run(sys.argv[1], **job)
    print(f"Stopped at row {first.n_rows:,}, and resumed to row {second.n_rows:,}.")

    for event in map(json.loads, events.read_text().splitlines()):
        if event["kind"] == "birth" and event["size"] >= 50:
            center = event["center"]
            traits = ", ".join(f"{each['feature']} {each['value']:.3g}" for each in event["contrasts"])
            print(f"Row {event['row']:,}: new {center['protocol_type']}, flag {center['flag']}: {traits}")

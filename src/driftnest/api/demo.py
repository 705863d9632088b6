"""The demo's stream: a generated pump whose faults come, go and return."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from driftnest.datasets import machine
from driftnest.io.sink import Rows
from driftnest.io.sinks import open_sink

_N_ROWS, _STAY, _START = 12_000, 800, np.datetime64("2026-03-02T00:00:00")
_STATES = "normal", "blocked valve", "worn bearing", "running dry"
# Each reading's usual level, its standard deviation, and the decimals that its sensor gives.
_READINGS = {
    "speed_rpm": (1450, 4, 0),
    "current_a": (12.4, 0.2, 1),
    "pressure_bar": (3.2, 0.06, 2),
    "flow_l_min": (118, 2.5, 1),
    "vibration_mm_s": (2.1, 0.15, 2),
    "temperature_c": (61, 0.9, 1),
}


def write_pump(path: Path) -> None:
    """Write one row for each minute, with the pump's true state in `label`."""
    rows, states = machine(_N_ROWS, stay=_STAY).arrays()
    times = np.char.replace((_START + np.arange(_N_ROWS) * 60).astype(str), "T", " ")
    readings = {
        name: (level + spread * column).round(decimals)
        for (name, (level, spread, decimals)), column in zip(_READINGS.items(), rows.T, strict=True)
    }
    with open_sink(str(path)) as sink:
        sink.write(Rows(pa.table({"time": times, **readings, "label": np.take(_STATES, states)})))

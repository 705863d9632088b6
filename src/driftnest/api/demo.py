"""The demo's streams: a generated pump whose faults come, go and return, and a fleet of such pumps."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from driftnest.datasets import machine
from driftnest.io.outputs.sink import Rows
from driftnest.io.sinks import open_sink

_N_ROWS = 12_000
_STAY = 800
_START = np.datetime64("2026-03-02T00:00:00")
# The row of a knock, and that from which the current creeps up.
_SPIKE = 5250
_WEAR = 4000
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
    rows[_SPIKE, 4] += 25
    rows[:, 1] += np.clip((np.arange(_N_ROWS) - _WEAR) / (_N_ROWS - _WEAR), 0, 1) * 6
    times = np.char.replace((_START + np.arange(_N_ROWS) * 60).astype(str), "T", " ")
    readings = {
        name: (level + spread * column).round(decimals)
        for (name, (level, spread, decimals)), column in zip(_READINGS.items(), rows.T, strict=True)
    }
    with open_sink(str(path)) as sink:
        sink.write(Rows(pa.table({"time": times, **readings, "label": np.take(_STATES, states)})))


def write_fleet(path: Path) -> None:
    """Write half a day of five pumps, one reading at a time. Two get a blocked valve, for an hour each."""
    random = np.random.default_rng(0)
    names = list(_READINGS)
    n_rows = 86_400
    seconds = np.arange(n_rows) // 2
    pumps = random.integers(5, size=n_rows)
    sensors = random.integers(4, size=n_rows)
    is_blocked = (pumps == 1) & (seconds // 3600 == 5) | (pumps == 3) & (seconds // 3600 == 9)
    moves = random.normal(0, 0.5, (5, 4))[pumps, sensors] + is_blocked * np.take([0, 0, 9, -7], sensors)
    levels, spreads, _ = np.array(list(_READINGS.values()))[sensors].T
    table = {
        "time": (_START + seconds).astype(str),
        "pump": np.char.add("pump-", (pumps + 1).astype(str)),
        "sensor": np.take(names, sensors),
        "value": (levels + spreads * random.normal(moves)).round(2),
    }
    with open_sink(str(path)) as sink:
        sink.write(Rows(pa.table(table)))

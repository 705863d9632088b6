"""Durations as people write them. This module imports nothing heavy, since `--help` needs it."""

import math
import re
from datetime import timedelta
from typing import Any

_SPELLINGS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hour hours",
    86_400: "d day days",
    604_800: "w week weeks",
}
SECONDS = {name: length for length, names in _SPELLINGS.items() for name in names.split()}


def seconds_of(value: Any) -> float | None:
    """Read a duration such as 90, "5min" or a timedelta. NaN is one that makes no sense."""
    if value is None:
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    found = re.fullmatch(rf"(\d{{1,15}}\.?\d*) *({'|'.join(SECONDS)})?", str(value).strip().lower())
    is_a_month = str(value).rstrip().endswith("M")  # In Grafana and pandas.
    if not found or is_a_month:
        return math.nan
    return float(found[1]) * SECONDS[found[2] or "s"]

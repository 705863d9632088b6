"""The answer to one of Prometheus' queries, as a row for each sample, in order of time."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from driftnest.errors import InputError
from driftnest.io.chunk import Chunk, ReadOptions, clean_names
from driftnest.io.text import display_name

MAX_CHARACTERS = 200_000_000
_ROWS_IN_A_CHUNK = 100_000


def read_prometheus(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    """Each label gives a column. With several series, `series` tells them apart, for --pivot or --key."""
    source, parts, size = display_name(path), [], 0
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > MAX_CHARACTERS:
            raise InputError(f"{source}: the limit for a Prometheus result is {MAX_CHARACTERS:,} characters.")
    try:
        answer = json.loads("".join(parts))
        table = _samples(answer if isinstance(answer, list) else answer.get("data", answer)["result"], source)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source} begins as one Prometheus result, but is none ({error}).") from None
    for start in range(0, len(table), _ROWS_IN_A_CHUNK):
        labels = frozenset(table.column_names[2:])
        yield Chunk(table[start : start + _ROWS_IN_A_CHUNK], source, start, decimal=".", typed=labels)


def _samples(all_series: list[dict[str, Any]], source: str) -> pa.Table:
    labels = [series["metric"] for series in all_series]
    samples = [series["values"] if "values" in series else [series["value"]] for series in all_series]
    owners = pa.array([number for number, own in enumerate(samples) for _ in own], pa.int64())
    names = list(dict.fromkeys(name for own in labels for name in own))
    varying = [name for name in names if len({own.get(name) for own in labels}) > 1]
    described = (
        {"series": [" ".join(own.get(name, "") for name in varying) for own in labels]} if varying else {}
    )
    columns = [
        pa.array([float(time) for own in samples for time, _ in own], pa.float64()),
        pa.array([value for own in samples for _, value in own], pa.string()),
        *(pa.array(cells).take(owners) for cells in described.values()),
        *(pa.array([own.get(name) for own in labels], pa.string()).take(owners) for name in names),
    ]
    return pa.table(columns, clean_names(["time", "value", *described, *names], source)).sort_by("time")

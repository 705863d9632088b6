"""The answer to one of Prometheus' queries, as a row for each sample, in order of time."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from driftnest.errors import InputError, warn
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name
from driftnest.table.chunk import Chunk, clean_names

MAX_CHARACTERS = 200_000_000
_ROWS_IN_A_CHUNK = 100_000
_MOST_REMARKS = 20


def read_prometheus(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    """Each label gives a column. `series` holds them all, for --pivot or --key."""
    source = display_name(path)
    parts = []
    size = 0
    for block in blocks:
        parts.append(block)
        size = size + len(block)
        if size > MAX_CHARACTERS:
            raise InputError(f"{source}: the limit for a Prometheus result is {MAX_CHARACTERS:,} characters.")
    try:
        answer = json.loads("".join(parts))
        answer = {"result": answer} if isinstance(answer, list) else answer
        notes = _heed(answer, source)
        table = _samples(answer.get("data", answer)["result"], source, options.has_short_series_keys)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source} begins as one Prometheus result, but is none ({error}).") from None
    labels = frozenset([*table.column_names, *options.columns]) - {"time", "value"}
    for start in range(0, len(table), _ROWS_IN_A_CHUNK):
        rows = table[start : start + _ROWS_IN_A_CHUNK]
        yield Chunk(rows, source, start, decimal=".", notes=notes, typed=labels, has_tags=True)


def _heed(answer: dict[str, Any], source: str) -> tuple[str, ...]:
    """Pass on what the server says of its answer. Return its mildest remarks as notes."""
    if answer.get("status") == "error":
        kind = answer.get("errorType")
        raise InputError(f"{source}: Prometheus answered with an error ({kind}): {answer.get('error')}")
    for warning in (answer.get("warnings") or [])[:_MOST_REMARKS]:
        warn(f"{source}: Prometheus warns: {warning}")
    return tuple(
        f"{source}: Prometheus notes: {info}" for info in (answer.get("infos") or [])[:_MOST_REMARKS]
    )


def _samples(all_series: list[dict[str, Any]], source: str, has_short_keys: bool) -> pa.Table:
    labels = [series["metric"] for series in all_series]
    samples = [series["values"] if "values" in series else [series["value"]] for series in all_series]
    owners = pa.array([number for number, own in enumerate(samples) for _ in own], pa.int64())
    names = list(dict.fromkeys(name for own in labels for name in own))
    keys = list(map(_key, labels))
    if has_short_keys:
        warn(
            "This checkpoint names each series by the labels that vary within a file, so a name changes "
            "when series come or go. For names that last, start with a new checkpoint folder."
        )
        varying = [name for name in names if len({own.get(name) for own in labels}) > 1]
        keys = [" ".join(own.get(name, "") for name in varying) for own in labels] if varying else keys
    cells = [
        pa.array([float(time) for own in samples for time, _ in own], pa.float64()),
        pa.array(keys, pa.string()).take(owners),
        pa.array([value for own in samples for _, value in own], pa.string()),
        *(pa.array([own.get(name) for own in labels], pa.string()).take(owners) for name in names),
    ]
    return pa.table(cells, clean_names(["time", "series", "value", *names], source)).sort_by("time")


def _key(labels: dict[str, str]) -> str:
    """Spaces part the labels, since commas part the names in an option. An empty label is an absent one."""
    pairs = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in sorted(labels.items())
        if value and name != "__name__"
    ]
    metric = labels.get("__name__", "")
    return metric if metric and not pairs else f"{metric}{{{' '.join(pairs)}}}"

"""A model's catalog as a table to read, and as a names file to edit."""

import heapq
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich import box
from rich.table import Table
from rich.text import Text

from driftnest.atomic import atomic_write
from driftnest.cli.session import printable
from driftnest.errors import InputError
from driftnest.pipeline.outputs.names import read_names
from driftnest.table.cells.csv_text import csv_header, csv_rows
from driftnest.tracking.catalog import Note

_COLUMNS = (
    "key",
    "cluster",
    "name",
    "muted",
    "same_as",
    "quiet",
    "state",
    "rows",
    "visits",
    "first",
    "last",
    "description",
    "example",
)


def catalog_table(entries: list[dict[str, Any]], n_shown: int) -> Table:
    """Named and muted clusters come first, and then the largest."""
    shown = heapq.nlargest(
        n_shown, entries, lambda each: (bool(each["name"] or each["muted"]), each["n_rows"])
    )
    caption = f"{len(shown)} of {len(entries):,}. --json and --names give all." * (len(entries) > len(shown))
    table = Table(box=box.SIMPLE_HEAD, caption=caption or None, pad_edge=False, collapse_padding=True)
    for heading in "id", "name", "state", "rows", "visits", "seen", "sets it apart":
        table.add_column(
            heading, justify="right" if heading in ("id", "rows", "visits") else "left", overflow="fold"
        )
    for entry in shown:
        state, n_rows, n_visits, first, last, description, _ = _about(entry)
        name = f"{entry['name'] or ''}{' (muted)' * entry['muted']}".strip()
        cells = entry["id"], name, state, f"{n_rows:,}", f"{n_visits:,}", f"{first} to {last}", description
        table.add_row(*(Text(printable(str(cell))) for cell in cells))
    return table


def write_names(path: Path, facts: dict[str, Any], false_alerts: list[dict[str, Any]]) -> int:
    """Write a line for each cluster, and return how many. An existing file keeps its names."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"The names file {path} must end in .csv. `run` also reads it once saved as xlsx.")
    notes, columns = read_names(str(path), facts["is_keyed"]) if path.exists() else ({}, [])
    others = [name for name in columns if name not in _COLUMNS]
    if others:
        raise InputError(f"{path} has a column {others[0]!r}, which would be lost. Choose another name.")
    lines = []
    for model in facts["models"]:
        stored = {cluster: Note(**note) for cluster, note in model["notes"].items()}
        notes[model["key"]] = stored | notes.get(model["key"], {})
    for alert in false_alerts:
        own = notes.setdefault(alert["key"] if facts["is_keyed"] else None, {})
        note = own.get(alert["cluster"], Note())
        own[alert["cluster"]] = note._replace(
            quiet=tuple(dict.fromkeys([*note.quiet, *alert["like"].split(" | ")]))
        )
    for model in facts["models"]:
        own = notes.get(model["key"], {})
        for entry in sorted(model["catalog"], key=lambda entry: -entry["n_rows"]):
            note = own.pop(entry["id"], Note(entry["name"], entry["muted"]))
            lines.append((model["key"], entry["id"], note, _about(entry)))
    lines += [
        (key, cluster, note, ("",) * 7) for key, own in notes.items() for cluster, note in own.items() if note
    ]
    rows = [
        (
            key or "",
            cluster,
            name or "",
            "yes" if muted else "no",
            "" if same_as is None else same_as,
            " | ".join(quiet),
            *about,
        )
        for key, cluster, (name, muted, same_as, quiet), about in lines
    ]
    table = pa.table(
        {
            name: pa.array([str(row[place]) for row in rows], pa.string())
            for place, name in enumerate(_COLUMNS)
        }
    )
    table = table if facts["is_keyed"] else table.drop_columns("key")
    with atomic_write(path) as file:  # Excel takes a file without the mark for its local encoding.
        file.write("\ufeff".encode() + csv_header(table.column_names, True) + csv_rows(table, True))
    return len(rows)


def _about(entry: dict[str, Any]) -> tuple[Any, ...]:
    is_dated = isinstance(entry["first_time"], str)
    first, last = (
        entry[f"{end}_time"][:16].replace("T", " ") if is_dated else entry[f"{end}_row"]
        for end in ("first", "last")
    )
    state = f"merged into {entry['merged_into']}" if entry["state"] == "merged" else entry["state"]
    example = "; ".join(f"{name}: {cell}" for row in entry["examples"][:1] for name, cell in row.items())
    return state, entry["n_rows"], entry["n_visits"], first, last, entry["description"], example[:1000]

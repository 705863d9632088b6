"""`driftnest inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def inspect(
    path: Annotated[Path, Argument(help="A saved model, or a checkpoint's folder.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every cluster.")] = False,
    names: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a CSV file in which to name clusters. Names already in it stay."),
    ] = None,
) -> None:
    """Describe a saved model or a checkpoint, and its catalog of clusters."""
    from driftnest.api.describe import describe
    from driftnest.cli.catalog import write_names
    from driftnest.cli.session import reporting, say
    from driftnest.io.cells.json_text import json_record

    with reporting():
        facts = describe(path)
        if names:
            say(f"Wrote {write_names(names, facts):,} clusters to {names}.")
        if as_json:
            print(json_record(facts))
        else:
            _print(facts)


def _print(facts: dict[str, Any]) -> None:
    from rich.console import Console

    from driftnest.cli.catalog import catalog_table
    from driftnest.cli.session import printable
    from driftnest.cli.summary import ROWS_SHOWN

    print("\n".join(map(printable, _lines(facts))))
    console, models = Console(highlight=False), facts["models"]
    console.width = console.width if console.is_terminal else 200
    for model in models[:ROWS_SHOWN]:
        title = "Model" if model["key"] is None else f"Key {model['key']}"
        print(printable(f"{title}: {model['rows']:,} rows, current clusters: {len(model['clusters'])}"))
        if model["catalog"]:
            console.print(catalog_table(model["catalog"], 4 * ROWS_SHOWN // len(models[:ROWS_SHOWN])))
    if len(models) > ROWS_SHOWN:
        print(f"and {len(models) - ROWS_SHOWN:,} more keys")


def _lines(facts: dict[str, Any]) -> list[str]:
    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"{name}={str(value)[:60]}" for name, value in list(values.items())[:60])

    lines = [f"Algorithm: {facts['algorithm']}", f"Parameters: {listed(facts['parameters'])}"]
    lines += [f"Columns: {listed(facts['columns'])}"] if facts["columns"] else []
    if fleet := facts.get("fleet"):
        from driftnest.cli.summary import peer_lines

        lines += [f"Fleet: {fleet['keys']:,} keys", *peer_lines(fleet["unlike_peers"])]
    if checkpoint := facts.get("checkpoint"):
        lines.append(
            "Checkpoint: {rows_read:,} rows read, {rows_written:,} written, {rows_skipped:,} skipped".format(
                **checkpoint
            )
        )
        lines += [
            f"{name.capitalize()}: {listed(checkpoint[name])}"
            for name in ("options", "offsets", "events")
            if checkpoint[name]
        ]
    return lines

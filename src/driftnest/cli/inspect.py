"""`driftnest inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def inspect(
    path: Annotated[Path, Argument(help="A saved model, or a checkpoint's folder.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every cluster.")] = False,
) -> None:
    """Describe a saved model or a checkpoint."""
    from driftnest.api.describe import describe
    from driftnest.cli.session import printable, reporting
    from driftnest.io.json_text import json_record

    with reporting():
        facts = describe(path)
        print(json_record(facts) if as_json else "\n".join(map(printable, _lines(facts))))


def _lines(facts: dict[str, Any]) -> list[str]:
    from driftnest.cli.summary import ROWS_SHOWN, traits

    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"{name}={str(value)[:60]}" for name, value in list(values.items())[:60])

    lines = [f"Algorithm: {facts['algorithm']}", f"Parameters: {listed(facts['parameters'])}"]
    lines += [f"Columns: {listed(facts['columns'])}"] if facts["columns"] else []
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
    models = facts["models"]
    for model in models[:ROWS_SHOWN]:
        title = "Model" if model["key"] is None else f"Key {model['key']}"
        lines.append(f"{title}: {model['rows']:,} rows, {len(model['clusters'])} clusters")
        for cluster in sorted(model["clusters"], key=lambda each: -each["size"])[
            : 4 * ROWS_SHOWN // len(models[:ROWS_SHOWN])
        ]:
            lines.append(
                "  id {id}: weight {size:,.0f}, age {age:,.0f}. ".format(**cluster)
                + traits(cluster["contrasts"])
            )
    return lines + [f"and {len(models) - ROWS_SHOWN:,} more keys"] * (len(models) > ROWS_SHOWN)

"""`driftnest inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from driftnest.errors import InputError


def inspect(
    path: Annotated[Path, Argument(help="A saved model, or a checkpoint's folder.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every cluster.")] = False,
    names: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a CSV file in which to name clusters. Names already in it stay."),
    ] = None,
    since: Annotated[
        str | None,
        Option(
            metavar="TIME", help="List the episodes and visits of this time before the last row, such as 7d."
        ),
    ] = None,
    cluster: Annotated[int | None, Option(metavar="ID", help="Say when this cluster was seen.")] = None,
    key: Annotated[str | None, Option(metavar="VALUE", help="Show only this key.")] = None,
    false_alert: Annotated[
        list[str] | None,
        Option(metavar="ID", help="With --names: keep alerts like this one quiet. Repeatable."),
    ] = None,
) -> None:
    """Say what is going on in a checkpoint's run, and describe a model and its catalog of clusters."""
    from driftnest.api.describe import describe
    from driftnest.cli.catalog import write_names
    from driftnest.cli.present import print_present
    from driftnest.cli.session import reporting, say
    from driftnest.io.outputs.json_text import json_record

    with reporting():
        facts = describe(path, since, cluster, key)
        if (false_alert and not names) or (names and key):
            raise InputError(
                "--false-alert needs --names, and --names writes all keys, so it takes no --key."
            )
        if names:
            marked = _episodes(describe(path, "9" * 15), false_alert) if false_alert else []
            say(f"Wrote {write_names(names, facts, marked):,} clusters to {names}.")
            for each in marked:
                say(f"Cluster {each['cluster']} now keeps quiet about: {each['like']}.")
        if as_json:
            print(json_record(facts))
        else:
            print_present(facts)
            if not since:
                _print(facts, cluster)


def _episodes(facts: dict[str, Any], ids: list[str]) -> list[dict[str, Any]]:
    known = {each["id"]: each for each in facts["history"]["episodes"]}
    unknown = [each for each in ids if each not in known]
    if unknown:
        raise InputError(
            f"The checkpoint knows no alert {unknown[0]}. Give its `episode`, which --since lists as its id."
        )
    return [known[each] for each in ids]


def _print(facts: dict[str, Any], cluster: int | None) -> None:
    from rich.console import Console

    from driftnest.cli.catalog import catalog_table
    from driftnest.cli.session import printable
    from driftnest.cli.summary import ROWS_SHOWN

    if cluster is None:
        print("\n".join(map(printable, _lines(facts))))
    console = Console(highlight=False)
    models = facts["models"]
    console.width = console.width if console.is_terminal else 200
    for model in models[:ROWS_SHOWN]:
        title = "Model" if model["key"] is None else f"Key {model['key']}"
        print(printable(f"{title}: {model['rows']:,} rows, current clusters: {len(model['clusters'])}"))
        if model["open_rows"]:
            print(f"The table does not yet count the latest {model['open_rows']:,} rows.")
        entries = [entry for entry in model["catalog"] if cluster in (None, entry["id"])]
        if entries:
            console.print(catalog_table(entries, 4 * ROWS_SHOWN // len(models[:ROWS_SHOWN])))
    if len(models) > ROWS_SHOWN:
        print(f"and {len(models) - ROWS_SHOWN:,} more keys")


def _lines(facts: dict[str, Any]) -> list[str]:
    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"{name}={str(value)[:60]}" for name, value in list(values.items())[:60])

    lines = [f"Algorithm: {facts['algorithm']}", f"Parameters: {listed(facts['parameters'])}"]
    lines += [f"Columns: {listed(facts['columns'])}"] if facts["columns"] else []
    fleet = facts.get("fleet")
    if fleet:
        from driftnest.cli.summary import peer_lines

        lines += [f"Fleet: {fleet['keys']:,} keys", *peer_lines(fleet["unlike_peers"])]
    checkpoint = facts.get("checkpoint")
    if checkpoint:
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

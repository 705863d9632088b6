"""`driftnest generate`."""

from typing import Annotated

from typer import Argument, Option

from driftnest.cli import values


def generate(
    name: Annotated[
        str,
        Argument(
            help="drifting-rbf, scripted, shapes, mixed-densities, random-rbf, gaussians, machine, "
            "or a code such as B1C5D20."
        ),
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A .csv, .jsonl or .parquet file, or - for CSV.")
    ] = "-",
    rows: Annotated[int | None, Option(metavar="N", help="How many rows to write.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting, such as noise=0.05.")
    ] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    events: Annotated[str | None, Option(metavar="FILE", help="Write the true events as JSON Lines.")] = None,
) -> None:
    """Write a generated stream, with its true clusters in the column `label`."""
    from driftnest.api.generate import make_stream, write_stream, write_true_events
    from driftnest.cli.session import reporting
    from driftnest.errors import InputError

    with reporting():
        if events == output:
            raise InputError("The rows and the events need different files.")
        stream = make_stream(
            name, {"seed": seed} | values.parameters(settings) | ({} if rows is None else {"n_rows": rows})
        )
        write_stream(stream, output)
        if events:
            write_true_events(stream, events)

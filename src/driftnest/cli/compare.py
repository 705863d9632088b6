"""`driftnest compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from driftnest.api.options import OF_THE_TABLE
from driftnest.cli import values
from driftnest.cli.options import Text, Texts, parsed, with_options


@with_options(OF_THE_TABLE)
def compare(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files to read in order, as for run.")],
    algorithms: Annotated[
        Texts, Option("--algorithm", metavar="A,B", help="The algorithms to try. Default: all.")
    ] = None,
    settings: Annotated[
        Texts, Option("--set", metavar="NAME=VALUE", help="A parameter, for the algorithms that have it.")
    ] = None,
    grid: Annotated[
        Texts, Option(metavar="NAME=A,B", help="Try each of these values of a parameter.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for tables and charts.")] = Path(
        "driftnest-compare"
    ),
    protocol: Annotated[str, Option(metavar="NAME", help="window or test-then-train.")] = "window",
    measure: Annotated[
        Text, Option(metavar="NAME", help="Rank by this. Default: ari with --label, or else silhouette.")
    ] = None,
    window_size: Annotated[int, Option(metavar="N", min=2, help="The rows in a window.")] = 1000,
    max_rows: Annotated[int, Option(metavar="N", min=2, help="Use only the first rows.")] = 200_000,
    **given: Any,
) -> None:
    """Compare algorithms or settings on your own stream, with or without true classes."""
    from driftnest.api.tables import read_table
    from driftnest.cli.session import reporting, say
    from driftnest.cli.summary import print_columns
    from driftnest.evaluation import comparison
    from driftnest.evaluation.findings import Findings

    with reporting():
        table = read_table(inputs, max_rows, **parsed(given))
        for note in table.notes:
            say(note)
        print_columns(table.encoding, given["scale"])
        axes = {name: [value] for name, value in values.parameters(settings).items()} | values.grid(grid)
        comparison.compare(
            table,
            values.names(algorithms),
            axes,
            protocol.lower(),
            window_size,
            measure and measure.lower(),
            Findings(out, print),
        )
        say(f"The tables and charts are in {out}.")

"""`driftnest compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftnest.cli import options, values
from driftnest.cli.options import Text, Texts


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
    features: options.Features = None,
    ignore: options.Ignore = None,
    weights: options.Weights = None,
    log: options.Log = None,
    label: options.Label = None,
    time: options.Time = None,
    time_format: options.TimeFormat = None,
    scale: options.Scale = None,
    metric: options.Metric = None,
    seed: options.Seed = None,
    on_bad_row: options.OnBadRow = "error",
    fill_missing: options.FillMissing = None,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
) -> None:
    """Compare algorithms or settings on your own stream, with or without true classes."""
    arguments = dict(locals())
    from driftnest.api.tables import read_table
    from driftnest.cli.session import reporting, say
    from driftnest.cli.summary import print_columns
    from driftnest.evaluation import comparison
    from driftnest.evaluation.findings import Findings

    for name in ("algorithms", "settings", "grid", "out", "protocol", "measure", "window_size"):
        del arguments[name]
    with reporting():
        table = read_table(**arguments | values.column_choices(arguments))
        for note in table.notes:
            say(note)
        print_columns(table.encoding, scale)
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

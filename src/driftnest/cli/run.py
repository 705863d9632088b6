"""`driftnest run`."""

from typing import Annotated

from typer import Argument, Option

from driftnest.api.algorithms import CLASS_NAMES, DEFAULT_ALGORITHM
from driftnest.cli import values

Text = str | None
Texts = list[str] | None


def run(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Files to read in order, or - for standard input.")
    ],
    output: Annotated[
        Text,
        Option(
            "--output", "-o", metavar="FILE", help="A .csv or .parquet file, or - for CSV on standard output."
        ),
    ] = None,
    algorithm: Annotated[
        Text, Option(metavar="NAME", help=f"One of {', '.join(CLASS_NAMES)}. Default: {DEFAULT_ALGORITHM}.")
    ] = None,
    settings: Annotated[
        Texts, Option("--set", metavar="NAME=VALUE", help="Set a parameter of the algorithm.")
    ] = None,
    features: Annotated[Texts, Option(metavar="A,B", help="Cluster on these columns only.")] = None,
    ignore: Annotated[Texts, Option(metavar="A,B", help="Do not cluster on these columns.")] = None,
    label: Annotated[
        Text, Option(metavar="COLUMN", help="True classes, used only to score the result.")
    ] = None,
    time: Annotated[Text, Option(metavar="COLUMN", help="Timestamps, by which old rows fade.")] = None,
    time_format: Annotated[
        Text, Option(metavar="FORMAT", help="number, day-first, month-first, or a format such as %d/%m/%Y.")
    ] = None,
    scale: Annotated[
        Text, Option(metavar="METHOD", help="range (the default), standard, robust or none.")
    ] = None,
    metric: Annotated[
        Text, Option(metavar="NAME", help="euclidean (the default), cosine or haversine.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    labels: Annotated[
        Text, Option(metavar="WHEN", help="settled (the default for files) or immediate (for pipes).")
    ] = None,
    events: Annotated[
        Text, Option(metavar="FILE", help="Write births, deaths, merges, splits and returns as JSON Lines.")
    ] = None,
    save_model: Annotated[Text, Option(metavar="FILE", help="Save the model at the end.")] = None,
    load_model: Annotated[Text, Option(metavar="FILE", help="Continue from a saved model.")] = None,
    learn: Annotated[
        bool, Option(" /--no-learn", help="Only apply the loaded model.", show_default=False)
    ] = True,
    format: Annotated[
        Text, Option(metavar="NAME", help="The input's format, if its extension does not say.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The encoding of text input.")] = "utf-8",
    delimiter: Annotated[
        Text, Option(metavar="MARK", help="The mark between cells: one character, tab or space.")
    ] = None,
    decimal: Annotated[Text, Option(metavar="MARK", help="The decimal mark: . or ,")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    skip_rows: Annotated[int | None, Option(metavar="N", min=0, help="The lines above the header.")] = None,
    guard_formulas: Annotated[
        bool,
        Option(
            " /--no-guard-formulas",
            help="In CSV output, do not put ' before text that looks like a formula.",
            show_default=False,
        ),
    ] = True,
) -> None:
    """Cluster the rows of a table, and write them with their cluster and outlier score."""
    from driftnest.api.run import run as run_pipeline
    from driftnest.cli.session import progress_bar, reporting
    from driftnest.cli.summary import print_summary

    with reporting():
        with progress_bar() as progress:
            result = run_pipeline(
                inputs,
                output,
                algorithm=algorithm,
                parameters=values.parameters(settings),
                features=values.names(features),
                ignore=values.names(ignore),
                label=label,
                time=time,
                time_format=time_format,
                scale=scale,
                metric=metric,
                seed=seed,
                labels=labels and labels.lower(),
                events=events,
                save_model=save_model,
                load_model=load_model,
                learn=learn,
                format=format,
                encoding=encoding,
                delimiter=delimiter,
                decimal=decimal,
                header=header,
                skip_rows=skip_rows,
                guard_formulas=guard_formulas,
                progress=progress,
            )
        print_summary(result)

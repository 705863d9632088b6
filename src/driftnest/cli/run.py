"""`driftnest run`."""

from typing import Annotated

from typer import Argument, Exit, Option

from driftnest.api.algorithms import CLASS_NAMES, DEFAULT_ALGORITHM
from driftnest.cli import options, values
from driftnest.cli.options import Text, Texts


def run(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Files to read in order, - for standard input, or kafka://HOST:PORT/TOPIC.",
        ),
    ],
    output: Annotated[
        Text,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .jsonl or .parquet file, a Kafka topic, or - for CSV on standard output.",
        ),
    ] = None,
    algorithm: Annotated[
        Text, Option(metavar="NAME", help=f"One of {', '.join(CLASS_NAMES)}. Default: {DEFAULT_ALGORITHM}.")
    ] = None,
    settings: Annotated[
        Texts, Option("--set", metavar="NAME=VALUE", help="Set a parameter of the algorithm.")
    ] = None,
    features: options.Features = None,
    ignore: options.Ignore = None,
    weights: options.Weights = None,
    log: options.Log = None,
    label: options.Label = None,
    time: options.Time = None,
    time_format: options.TimeFormat = None,
    key: Annotated[Text, Option(metavar="COLUMN", help="Keep an independent model for each value.")] = None,
    max_idle: Annotated[
        Text, Option(metavar="TIME", help="Drop a key idle for this long: rows, or with --time, such as 2h.")
    ] = None,
    scale: options.Scale = None,
    metric: options.Metric = None,
    seed: options.Seed = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Threads to use, or -1 for all cores. Default: 1.")
    ] = None,
    on_bad_row: options.OnBadRow = "error",
    bad_rows: Annotated[
        Text, Option(metavar="FILE", help="Write skipped rows and the reasons as JSON Lines.")
    ] = None,
    fill_missing: options.FillMissing = None,
    labels: Annotated[
        Text,
        Option(
            metavar="WHEN", help="settled (the default for files) or immediate (for pipes, Kafka and keys)."
        ),
    ] = None,
    events: Annotated[
        Text,
        Option(
            metavar="FILE",
            help="Write births, deaths, merges, splits and returns as JSON Lines, or to a topic.",
        ),
    ] = None,
    report: Annotated[Text, Option(metavar="FILE", help="Write one HTML page that shows the stream.")] = None,
    checkpoint: Annotated[
        Text, Option(metavar="DIR", help="Commit progress here, so that the same command resumes.")
    ] = None,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="The time between commits.")] = 2.0,
    save_model: Annotated[Text, Option(metavar="FILE", help="Save the model at the end.")] = None,
    load_model: Annotated[
        Text, Option(metavar="FILE", help="Continue from a saved model, or from the model in a checkpoint.")
    ] = None,
    learn: Annotated[
        bool, Option(" /--no-learn", help="Only apply the loaded model.", show_default=False)
    ] = True,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    output_format: Annotated[
        Text, Option(metavar="NAME", help="csv, jsonl or parquet, if the extension does not say.")
    ] = None,
    guard_formulas: Annotated[
        bool,
        Option(
            " /--no-guard-formulas",
            help="In CSV output, do not put ' before text that looks like a formula.",
            show_default=False,
        ),
    ] = True,
    kafka: Annotated[Texts, Option(metavar="NAME=VALUE", help="A setting for the Kafka client.")] = None,
    kafka_config: Annotated[
        Text, Option(metavar="FILE", help="A file of such settings, one on each line. Use it for secrets.")
    ] = None,
    stop_at_end: Annotated[
        bool, Option("--stop-at-end", help="End once all of the topic has been read.")
    ] = False,
    prometheus: Annotated[
        Text, Option(metavar="[HOST:]PORT", help="Serve metrics, on loopback unless a host is given.")
    ] = None,
) -> None:
    """Cluster the rows of a table, and write them with their cluster and outlier score."""
    arguments = dict(locals())
    from driftnest.cli.signals import Interruption

    with Interruption() as interruption:  # Before the slow imports, so that an early signal is clean too.
        from driftnest.api.run import run as run_pipeline
        from driftnest.cli.session import progress_bar, reporting
        from driftnest.cli.summary import print_summary

        with reporting():
            arguments |= values.column_choices(arguments)
            arguments |= {
                "input": arguments.pop("inputs"),
                "parameters": values.parameters(arguments.pop("settings")),
                "max_idle": max_idle and values.value(max_idle),
                "kafka": values.kafka_settings(kafka, arguments.pop("kafka_config")),
            }
            with progress_bar() as progress:
                result = run_pipeline(**arguments, progress=progress, stop=interruption.stop)
            print_summary(result)
    if not result.is_complete:
        raise Exit(128 + interruption.number)

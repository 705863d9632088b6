"""`driftnest run`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from driftnest.api.options import WRITTEN, names_of
from driftnest.cli import values
from driftnest.cli.options import Text, parsed, with_options


@with_options()
def run(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Files or folders to read in order, - for standard input, or kafka://HOST:PORT/TOPIC.",
        ),
    ],
    kafka_config: Annotated[
        Text, Option(metavar="FILE", help="A file of Kafka settings, one on each line. Use it for secrets.")
    ] = None,
    **given: Any,
) -> None:
    """Cluster the rows of a table, and write them with their cluster and outlier score."""
    from driftnest.cli.signals import Interruption

    with Interruption() as interruption:  # Before the slow imports, so that an early signal is clean too.
        from driftnest.api.overwriting import refuse_overwriting
        from driftnest.api.run import run as run_pipeline
        from driftnest.cli.session import progress_bar, reporting
        from driftnest.cli.summary import print_plan, print_summary
        from driftnest.table.cells.arrow_pandas import keep_arrow_from_pandas

        keep_arrow_from_pandas()
        keeps_more = any(
            given[name] for name in ("checkpoint", "events", "alerts", "save_model", "report", "bad_rows")
        )
        with reporting(needs_every_row=keeps_more):
            written = [*(given[name] for name in names_of(WRITTEN)), *(given["alerts"] or ())]
            refuse_overwriting([kafka_config], written)
            arguments = parsed(given)
            arguments["kafka"] = values.kafka_settings(given["kafka"], kafka_config)
            with progress_bar() as progress:
                result = run_pipeline(inputs, **arguments, progress=progress, stop=interruption.stop)
            (print_plan if given["dry_run"] else print_summary)(result)
            if result.n_undelivered:
                raise Exit(1)
            if not result.is_complete:
                raise Exit(128 + interruption.number)

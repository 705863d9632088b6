"""`driftnest backtest`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from driftnest.api.options import DELIVERS, KEEPS_RUNNING, names_of
from driftnest.cli import values
from driftnest.cli.options import Text, Texts, parsed, with_options

if TYPE_CHECKING:
    from driftnest.pipeline.backtest.wording import Account


@with_options(hidden=names_of(DELIVERS) + names_of(KEEPS_RUNNING))  # They are parsed only to be refused.
def backtest(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Files or folders to read in order, or - for standard input."),
    ],
    incidents: Annotated[
        Text, Option(metavar="FILE", help="Your record: start, and perhaps end and key, as times or rows.")
    ] = None,
    sensitivity: Annotated[
        Texts, Option(metavar="A,B", help="The values to try beside 1. Default: 0.1,0.25,0.5,2,4.")
    ] = None,
    tolerance: Annotated[
        Text,
        Option(
            metavar="TIME",
            help="Count a page this near to an incident: such as 30min, or without times, rows.",
        ),
    ] = None,
    report: Annotated[
        Text, Option(metavar="FILE", help="Write one HTML page with the score, the pages and the incidents.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the table as JSON.")] = False,
    **given: Any,
) -> None:
    """Tell what each sensitivity would have paged on a history, and which incidents it would have caught."""
    from driftnest.cli.signals import Interruption

    with Interruption() as interruption:
        from driftnest.api.backtest import backtest as run_backtest
        from driftnest.cli.session import printable, progress_bar, reporting, say
        from driftnest.cli.summary import print_columns

        with reporting():
            with progress_bar() as progress:
                result = run_backtest(
                    inputs,
                    incidents,
                    sensitivity=[values.value(each) for each in values.names(sensitivity)] or None,
                    tolerance=tolerance,
                    report=report,
                    progress=progress,
                    stop=interruption.stop,
                    **parsed(given),
                )
            account, encoding = result.details
            for note in result.notes:
                say(note)
            print_columns(encoding, given["scale"])
            if not result.is_complete:
                say("Stopped before the end of the input.")
            if as_json:
                print(json.dumps(result.table, indent=2))
            else:
                print("\n".join(map(printable, _lines(account))))
    if not result.is_complete:
        raise Exit(128 + interruption.number)


def _lines(account: "Account") -> Iterator[str]:
    yield account.extent
    yield ""
    rows = [account.headings, *account.cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
    yield ""
    if account.verdicts:
        yield f"The incidents, with {account.flag}:"
        for verdict in account.verdicts:
            yield f"  {verdict.status}: {verdict.subject}"
            yield f"    {verdict.outcome}"
        yield ""
    yield f"Use {account.flag}. {account.rule}"

"""`driftnest reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def reproduce(
    paper: Annotated[str, Argument(help="acsc or cndenstream.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for tables and charts. Default: driftnest-PAPER.")
    ] = None,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Read NAME.parquet from here, and download nothing.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Use fewer rows and runs. Its verdicts are only a guide.")
    ] = False,
) -> None:
    """Run a paper's experiments, and set each of its claims beside our measurement."""
    from driftnest.cli.session import reporting, say
    from driftnest.evaluation.papers import reproduce as reproduce_paper

    with reporting():
        out = out or Path(f"driftnest-{paper.lower()}")
        reproduce_paper(paper.lower(), out, data_dir, quick, lambda text: print(text, flush=True))
        say(f"The tables and charts are in {out}. Start with results.md.")

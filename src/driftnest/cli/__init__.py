"""The command line. Heavy imports stay inside the commands, so that help is quick.

Each command has a file. Read `run.py` first.
"""

import gc

import typer

from driftnest import process
from driftnest.cli import backtest, compare, compile, demo, generate, inspect, reproduce, run

app = typer.Typer(
    help="Cluster endless, drifting data streams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(run.run)
app.command()(backtest.backtest)
app.command()(demo.demo)
app.command()(inspect.inspect)
app.command()(compare.compare)
app.command()(generate.generate)
app.command()(reproduce.reproduce)
app.command()(compile.compile)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from driftnest import __version__

        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Cluster endless, drifting data streams."""


def main() -> None:
    process.is_command = True
    gc.disable()  # Until the heavy imports are done, in `session.reporting`.
    app(prog_name="driftnest")

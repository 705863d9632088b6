"""What surrounds every command: progress, warnings, compiling, and errors without a traceback."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import typer
from rich.console import Console

from driftnest.cli.compiling import compiling_once
from driftnest.errors import InputError, PassingError

# Markup is off, so that a column named "[red]" prints as it is.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_READER_LEFT = 141  # As a shell reports SIGPIPE.


def say(message: str) -> None:
    console.print(printable(message), soft_wrap=True)


def printable(text: str) -> str:
    """Escape the control characters with which text from a file could drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@contextmanager
def reporting(needs_every_row: bool = False) -> Iterator[None]:
    """Exit with status 2 on bad input or options, and with 1 if the system refuses something."""
    gc.freeze()  # What the imports made lives to the end, and scanning it would slow the start and the exit.
    gc.set_threshold(50_000)  # Thousands of keys are millions of objects that last, and hold no cycles.
    gc.enable()
    pa.enable_signal_handlers(False)  # Or a signal would cancel the parsing of a block, which is no fault.
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            with compiling_once(say):
                yield
        except InputError as error:
            say(f"Error: {error}")
            raise typer.Exit(1 if isinstance(error, PassingError) else 2) from None
        except BrokenPipeError:  # The reader has what it wants, as with `| head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_READER_LEFT if needs_every_row else 0) from None
        except OSError as error:
            say(f"Error: {error}")
            raise typer.Exit(2 if isinstance(error, FileNotFoundError | IsADirectoryError) else 1) from None


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    if not console.is_terminal:
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TextColumn("{task.completed:,.0f} rows"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)

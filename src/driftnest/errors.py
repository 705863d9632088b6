"""The errors and warnings that driftnest raises on purpose."""

import inspect
import time
import traceback
import warnings


class InputError(ValueError):
    """Data, a file or a setting is refused. Nothing was changed."""


class RowError(InputError):
    """One value is refused. ``row`` counts from 0 within the call; ``column`` is a name or a position."""

    def __init__(self, problem: str, row: int, column: str | int | None = None) -> None:
        super().__init__(problem, row, column)
        self.problem = problem
        self.row = row
        self.column = column

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"Row {self.row}{column}: {self.problem}"


class PassingError(InputError, OSError):
    """The input cannot be had just now, and a later try may work."""


class ModelFileError(InputError):
    """A saved model is damaged, is not a model, or comes from a newer version."""


class DriftnestWarning(UserWarning):
    """A setting does not suit the data. The message says what to try."""


def warn(message: str) -> None:
    """Point at the caller's own line, however deep in the package the cause lies."""
    modules = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
    ]
    outside = (level for level, name in enumerate(modules, 1) if name.partition(".")[0] != "driftnest")
    warnings.warn(message, DriftnestWarning, stacklevel=next(outside, 1))


def warn_now(message: str) -> None:
    """Warn of something that may happen again. Python shows a text only once, so it carries the time."""
    warn(f"{time.strftime('%Y-%m-%d %H:%M:%S')}: {message}")

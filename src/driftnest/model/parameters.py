"""Declare a parameter once, with its default, its allowed values and its help."""

import dataclasses
import functools
import inspect
import math
import numbers
import os
import secrets
import textwrap
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from driftnest.errors import InputError


@dataclass(frozen=True)
class Allowed:
    """A set of values: its description, its test, and how to bring a value to one plain type."""

    description: str
    accepts: Callable[[Any], bool]
    plain: Callable[[Any], Any] = lambda value: value

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description}, or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
            lambda value: (self if self.accepts(value) else other).plain(value),
        )


def _is_number(value: Any, kind: type = numbers.Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool | np.timedelta64)


def integer(low: int, high: int = 10**9) -> Allowed:
    return Allowed(
        f"an integer from {low:,} to {high:,}",
        lambda value: _is_number(value, numbers.Integral) and low <= value <= high,
        int,
    )


def positive(high: float = math.inf) -> Allowed:
    return Allowed(
        "a number above 0" + (f" and at most {high:g}" if high < math.inf else ""),
        lambda value: _is_number(value) and 0 < value <= high and value < math.inf,
        float,
    )


def between(low: float, high: float) -> Allowed:
    return Allowed(
        f"a number from {low:g} to {high:g}", lambda value: _is_number(value) and low <= value <= high, float
    )


def one_of(*choices: str | None) -> Allowed:
    return Allowed(
        ", ".join(map(repr, choices[:-1])) + " or " * (len(choices) > 1) + repr(choices[-1]),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def sequence_of(item: Allowed) -> Allowed:
    return Allowed(
        f"a sequence in which each entry is {item.description}",
        lambda value: (
            isinstance(value, list | tuple | range | np.ndarray)
            and np.ndim(value) == 1
            and all(map(item.accepts, value))
        ),
        lambda value: tuple(map(item.plain, value)),
    )


def _seconds(value: Any) -> float:
    return value.total_seconds() if isinstance(value, timedelta) else float(value / np.timedelta64(1, "s"))


_time_zones = functools.cache(zoneinfo.available_timezones)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_), bool)
TIME_ZONE = Allowed(
    "the name of a time zone", lambda value: isinstance(value, str) and value in _time_zones()
)
TIME_ZONE_OR_NONE = one_of(None) | TIME_ZONE
SENSITIVITY = between(0.1, 10)
SEED_SOURCE = Allowed(
    "a NumPy random generator or None",
    lambda value: value is None or isinstance(value, np.random.RandomState | np.random.Generator),
    lambda value: secrets.randbits(63) if value is None else int.from_bytes(value.bytes(7)),
)
JOBS = integer(1, 1024) | Allowed("-1 or None", lambda value: value is None or value == -1)
DURATION = Allowed(
    "a positive timedelta",
    lambda value: isinstance(value, timedelta | np.timedelta64) and _seconds(value) > 0,
    lambda value: timedelta(seconds=_seconds(value)),
)


def thread_count(n_jobs: int | None) -> int:
    if not JOBS.accepts(n_jobs):
        raise InputError(f"The number of jobs must be {JOBS.description}; got {n_jobs!r}.")
    return (os.cpu_count() or 1) if n_jobs == -1 else n_jobs or 1


def parameter(default: Any, allowed: Allowed, help: str) -> Any:
    """Return the dataclass field for one parameter of an estimator."""
    return dataclasses.field(default=default, metadata={"allowed": allowed, "help": help})


def half_life_parameter(default_rows: int, meaning: str = "The time in which a row's weight halves") -> Any:
    return parameter(
        "auto",
        positive() | DURATION | one_of("auto"),
        f"{meaning}: in rows, or in the unit of the timestamps (seconds for dates). "
        f"'auto' is the time that {default_rows:,} rows take.",
    )


def checked_parameters(estimator: Any) -> dict[str, Any]:
    """Return the estimator's parameters as plain values, or refuse the first bad one."""
    values = {}
    for field in dataclasses.fields(estimator):
        value = getattr(estimator, field.name)
        allowed = field.metadata["allowed"]
        if not allowed.accepts(value):
            raise InputError(f"{field.name} must be {allowed.description}; got {value!r}.")
        values[field.name] = allowed.plain(value)
    return values


def describe_parameters(estimator: type) -> str:
    """Return the Parameters section of an estimator's docstring."""
    lines = ["Parameters", "----------"]
    for field in sorted(dataclasses.fields(estimator), key=lambda field: field.kw_only is True):
        lines.append(f"{field.name} : {field.metadata['allowed'].description}, default={field.default!r}")
        lines.append(textwrap.indent(textwrap.fill(field.metadata["help"], 96), "    "))
    return "\n".join(lines)


def documented(estimator: Any) -> Any:
    """Fill the ``{parameters}`` line of a class's docstring from its declarations."""
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace(
        "{parameters}", describe_parameters(estimator)
    )
    return estimator

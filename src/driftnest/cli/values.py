"""Values as people type them on a command line."""

import ast
from datetime import timedelta
from pathlib import Path
from typing import Any

from driftnest.errors import InputError
from driftnest.table.cells.durations import seconds_of

_WORDS = {"true": True, "false": False, "none": None}


def names(lists: list[str] | None) -> list[str]:
    """Split options such as ``--features a,b --features c``."""
    return [name.strip() for text in lists or [] for name in text.split(",") if name.strip()]


def assignments(pairs: list[str] | None, option: str) -> dict[str, Any]:
    values = {}
    for pair in pairs or []:
        name, equals, text = pair.rpartition("=")
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE; got {pair!r}.")
        values[name.strip()] = value(text.strip())
    return values


def parameters(pairs: list[str] | None) -> dict[str, Any]:
    return {name.lower().replace("-", "_"): value for name, value in assignments(pairs, "--set").items()}


def grid(axes: list[str] | None) -> dict[str, list[Any]]:
    points: dict[str, list[Any]] = {}
    for axis in axes or []:
        name, _, texts = axis.partition("=")
        if not names([texts]):
            raise InputError(f"--grid takes NAME=A,B; got {axis!r}.")
        for text in names([texts]):
            [(known, setting)] = parameters([f"{name}={text}"]).items()
            points.setdefault(known, []).append(setting)
    return points


def kafka_settings(pairs: list[str] | None, file: str | None) -> dict[str, str]:
    lines = Path(file).read_text(encoding="utf-8-sig", errors="replace").splitlines() if file else []
    settings = {}
    for line in map(str.strip, [*lines, *(pairs or [])]):
        if line and not line.startswith("#"):
            name, equals, text = line.partition("=")
            if not equals:  # The line is not repeated, since it may be a secret.
                raise InputError("Each Kafka setting must be NAME=VALUE.")
            settings[name.strip()] = text.strip()
    return settings


def value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text[-1:].isalpha() and (seconds := seconds_of(text) or 0) < timedelta.max.total_seconds():
        return timedelta(seconds=seconds)
    try:
        literal = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text if text[:1].isdigit() else text.lower()
    return int(literal) if isinstance(literal, float) and literal.is_integer() else literal

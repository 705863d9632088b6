"""Values as people type them on a command line."""

import ast
import re
from datetime import timedelta
from typing import Any

from driftnest.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400}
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
        values[name.strip()] = _value(text.strip())
    return values


def parameters(pairs: list[str] | None) -> dict[str, Any]:
    return {name.lower().replace("-", "_"): value for name, value in assignments(pairs, "--set").items()}


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if duration := re.fullmatch(rf"(\d{{1,8}}\.?\d*) *({'|'.join(_SECONDS)})", text.lower()):
        return timedelta(seconds=float(duration[1]) * _SECONDS[duration[2]])
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text.lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value

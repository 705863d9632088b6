"""Declare saved state once, in the annotations of the class that holds it.

>>> from dataclasses import dataclass
>>> from driftnest.storage.values import Count
>>> @saved
... @dataclass
... class Tally:
...     n_rows: Count
...     names: list[str]
>>> schema_of(Tally).dump(Tally(2, ["a"]))
{'n_rows': 2, 'names': ['a']}

A number or an array states its bounds, as `Annotated[float, real(0, 1)]`; `values.py` names the common ones.
Text, flags, literals, containers, optional values and other saved classes need nothing more.
"""

import dataclasses
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from driftnest.storage.kinds import Exactly, Kind, Many, Map, Maybe, Record, Row

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")
Rule = TypeVar("Rule", bound=Callable[[Any, Any], None])

_NOT_SAVED = "not saved"
Unsaved = Annotated[Value, _NOT_SAVED]  # It follows from the settings, or from the saved fields.

_SCHEMAS: dict[type, Record] = {}


def saved(working: Class) -> Class:
    """Give a dataclass or a named tuple a schema, with the fields and rules of its saved bases.

    If it has `Unsaved` fields, it loads as a dict of the others, and its owner builds it.
    """
    hints = get_type_hints(working, include_extras=True)
    names = _field_names(working)
    kinds = {name: kind_of(hints[name]) for name in names if not _is_unsaved(hints[name])}
    schema = Record(**kinds)
    if len(kinds) == len(names):
        schema.build = working
    for base in working.__bases__:
        if base in _SCHEMAS:
            schema.rules += _SCHEMAS[base].rules
    _SCHEMAS[working] = schema
    return working


def schema_of(working: type) -> Record:
    return _SCHEMAS[working]


def rule_of(working: type) -> Callable[[Rule], Rule]:
    """Add a check across a saved class's fields. It takes those, unbuilt, and the model's settings."""

    def add(check: Rule) -> Rule:
        _SCHEMAS[working].rule(check)
        return check

    return add


def kind_of(hint: Any) -> Kind:
    """Return how a value with this annotation is saved and checked."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Annotated:
        return arguments[-1]
    if origin is Literal:
        return Exactly(type(arguments[0]), *arguments)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return Maybe(kind_of(arguments[0]))
    if origin is dict:
        return Map(*map(kind_of, arguments))
    if origin is tuple and arguments[-1] is not Ellipsis:
        return Row(*map(kind_of, arguments))
    if origin in (list, tuple, frozenset):
        return Many(kind_of(arguments[0]), origin)
    if hint in (str, bool):
        return Exactly(hint)
    if hint in _SCHEMAS:
        return _SCHEMAS[hint]
    raise TypeError(f"{hint} does not say how it is saved. Annotate it with a kind, or as Unsaved.")


def _field_names(working: Any) -> list[str]:
    if dataclasses.is_dataclass(working):
        return [field.name for field in dataclasses.fields(working)]
    return list(working._fields)


def _is_unsaved(hint: Any) -> bool:
    return get_origin(hint) is Annotated and get_args(hint)[-1] == _NOT_SAVED

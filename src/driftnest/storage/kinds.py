"""The words in which the schema is declared.

A kind turns a working value into its plain form, and checks a plain form on its way back. The checks see
no working class: a record is a namespace of its declared fields until `Record.load` builds it.
"""

import dataclasses
import math
import sys
from collections.abc import Callable
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from driftnest.storage.container import Document, Part

# These sizes are the same throughout a document. Any other holds within one record.
FEATURES = "features"
DIMENSIONS = "dimensions"


class MismatchError(ValueError):
    pass


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise MismatchError(problem)


@dataclasses.dataclass
class Scope:
    """What the checks of one document know so far."""

    build_part: Callable[[Document], Any] | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)


class Kind:
    def dump(self, value: Any) -> Any:
        return value

    def check(self, plain: Any, scope: Scope) -> Any:
        return plain

    def load(self, plain: Any, scope: Scope | None = None) -> Any:
        return _built(self.check(plain, scope or Scope()))


@dataclasses.dataclass(eq=False)
class Number(Kind):
    """A scalar, or with `Array`, each entry. The bounds are inclusive, and NaN is outside them."""

    dtype: str
    low: float
    high: float
    may_be_nan: bool = False

    def dump(self, value: Any) -> Any:
        if self.dtype[1] != "f":
            return int(value)
        return float(value) if math.isfinite(value) else {"float": str(float(value))}

    def check(self, plain: Any, scope: Scope) -> Any:
        is_real = self.dtype[1] == "f"
        value = float(plain["float"]) if is_real and type(plain) is dict else plain
        require(type(value) is int or (is_real and type(value) is float), "has the wrong type")
        require(self.low <= value <= self.high, "is out of range")
        return float(value) if is_real else value

    def check_all(self, array: np.ndarray) -> None:
        values = array[~np.isnan(array)] if self.may_be_nan else array
        is_within = not values.size or self.low <= values.min().item() <= values.max().item() <= self.high
        require(is_within, "is out of range")


def integer(low: int = 0, high: int = 2**62, dtype: str = "<i8") -> Number:
    return Number(dtype, low, high)


def real(low: float = -sys.float_info.max, high: float = sys.float_info.max, dtype: str = "<f8") -> Number:
    return Number(dtype, low, high)


class Exactly(Kind):
    """A value of one type, and if choices are given, one of those."""

    def __init__(self, kind: type, *choices: Any) -> None:
        self.kind = kind
        self.choices = choices

    def dump(self, value: Any) -> Any:
        return self.kind(value)

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is self.kind, "has the wrong type")
        require(not self.choices or plain in self.choices, "has an unknown value")
        return plain


class Table:
    """The columns of a structured array, with their bounds. Make one with `np.zeros(n, table.dtype)`."""

    def __init__(self, **columns: Number) -> None:
        self.columns = columns
        self.dtype = np.dtype([(name, column.dtype) for name, column in columns.items()])


class Array(Kind):
    """A name in the shape stands for one size wherever it appears."""

    def __init__(self, entry: Number | Table, *shape: int | str) -> None:
        self.entry = entry
        self.shape = shape
        self.dtype = np.dtype(self.entry.dtype)

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is np.ndarray and plain.dtype == self.dtype, "has the wrong type")
        shape = [
            scope.sizes.setdefault(size, found) if isinstance(size, str) else size
            for size, found in zip(self.shape, plain.shape, strict=False)
        ]
        require(plain.ndim == len(self.shape) and list(plain.shape) == shape, "has the wrong shape")
        if isinstance(self.entry, Number):
            self.entry.check_all(plain)
        else:
            for name, column in self.entry.columns.items():
                _at(name, column.check_all, plain[name])
        return plain


@dataclasses.dataclass(eq=False)
class Maybe(Kind):
    kind: Kind

    def dump(self, value: Any) -> Any:
        return None if value is None else self.kind.dump(value)

    def check(self, plain: Any, scope: Scope) -> Any:
        return None if plain is None else self.kind.check(plain, scope)


class Either(Kind):
    """The first of several kinds that fits. The working value must already be plain."""

    def __init__(self, first: Kind, second: Kind) -> None:
        self.first = first
        self.second = second

    def check(self, plain: Any, scope: Scope) -> Any:
        try:
            return self.first.check(plain, scope)
        except MismatchError:
            return self.second.check(plain, scope)


@dataclasses.dataclass(eq=False)
class Many(Kind):
    item: Kind
    container: type = list

    def dump(self, value: Any) -> Any:
        return [self.item.dump(item) for item in (sorted(value) if self.container is frozenset else value)]

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is list, "has the wrong type")
        return self.container(self.item.check(item, scope) for item in plain)


class Row(Kind):
    """A tuple with a kind for each place."""

    def __init__(self, *items: Kind) -> None:
        self.items = items

    def dump(self, value: Any) -> Any:
        return [kind.dump(item) for kind, item in zip(self.items, value, strict=True)]

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is list and len(plain) == len(self.items), "has the wrong type")
        return tuple(kind.check(item, scope) for kind, item in zip(self.items, plain, strict=True))


class Map(Many):
    """Pairs in order. So a key may be a number, and users' text never names a JSON field."""

    def __init__(self, key: Kind, value: Kind) -> None:
        super().__init__(Row(key, value), dict)

    def dump(self, value: Any) -> Any:
        return super().dump(value.items())


@dataclasses.dataclass(eq=False)
class Unbuilt(Kind):
    """Checked on loading, but kept plain for its owner, which may not be running."""

    kind: Kind

    def check(self, plain: Any, scope: Scope) -> Any:
        self.kind.check(plain, scope)
        return plain


class Model(Kind):
    """A whole model, as a part with its own version. It may come as a part, or as a place in a pack."""

    def dump(self, value: Any) -> Any:
        return value if isinstance(value, Part | dict) else Part(value.as_document)

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is Part, "has the wrong type")
        document = plain.document()
        require(scope.build_part and document.subject != "checkpoint", "is no model")
        return scope.build_part and scope.build_part(document)


class _Checked(SimpleNamespace):
    checked_by: "Record"


class Record(Kind):
    """Named fields. It loads as the class that declares it, or else as a dict."""

    def __init__(self, **fields: Kind) -> None:
        self.fields = fields
        self.rules = list[Callable[[Any, Any], None]]()
        self.build: Callable[..., Any] = dict

    def extended(self, **fields: Kind) -> "Record":
        record = Record(**self.fields | fields)
        record.rules = list(self.rules)
        return record

    def rule(self, check: Callable[[Any, Any], None]) -> Self:
        """Add a check across fields. It takes the record, and the model's settings."""
        self.rules.append(check)
        return self

    def dump(self, value: Any) -> Any:
        get = value.__getitem__ if type(value) is dict else value.__getattribute__
        return {name: kind.dump(get(name)) for name, kind in self.fields.items()}

    def check(self, plain: Any, scope: Scope) -> Any:
        require(type(plain) is dict and plain.keys() == self.fields.keys(), "has the wrong fields")
        outer = scope.sizes
        scope.sizes = _lasting(scope.sizes)
        checked = _Checked(
            **{name: _at(name, kind.check, plain[name], scope) for name, kind in self.fields.items()}
        )
        checked.checked_by = self
        scope.sizes = outer | _lasting(scope.sizes)
        for rule in self.rules:
            rule(checked, scope.settings)
        return checked


class Free(Kind):
    """Any plain data, and these records. Whatever JSON has no word for is tagged."""

    def __init__(self, **records: Record) -> None:
        self.records = records

    def dump(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        for name, record in self.records.items():
            if type(value) is record.build:
                return {"record": name, "fields": record.dump(value)}
        match value:
            case float():
                return real().dump(value)
            case None | int() | str() | np.ndarray():
                return value
            case timedelta():
                return {"seconds": value.total_seconds()}
            case list():
                return list(map(self.dump, value))
            case tuple():
                return {"tuple": self.dump(list(value))}
            case dict():
                return {"dict": [[self.dump(key), self.dump(item)] for key, item in value.items()]}
        if hasattr(value, "as_document"):
            return Model().dump(value)
        raise TypeError(f"A {type(value).__name__} cannot be saved.")

    def check(self, plain: Any, scope: Scope) -> Any:
        match plain:
            case list():
                return [self.check(item, scope) for item in plain]
            case {"float": str(text)}:
                return float(text)
            case {"seconds": seconds}:
                return timedelta(seconds=seconds)
            case {"tuple": list(items)}:
                return tuple(self.check(items, scope))
            case {"dict": list(pairs)}:
                return dict(self.check(pairs, scope))
            case {"record": name, "fields": fields}:
                return self.records[name].load(fields)
            case Part():
                return Model().check(plain, scope)
        require(type(plain) is not dict, "has an unknown tag")
        return plain


def _lasting(sizes: dict[str, int]) -> dict[str, int]:
    return {name: sizes[name] for name in (FEATURES, DIMENSIONS) if name in sizes}


def _at(name: str, check: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return check(*arguments)
    except MismatchError as error:
        raise MismatchError(f"{name}: {error}") from None


def _built(value: Any) -> Any:
    kind = type(value)
    if kind is _Checked:
        record = value.checked_by
        return record.build(**{name: _built(getattr(value, name)) for name in record.fields})
    if kind is dict:
        return {key: _built(item) for key, item in value.items()}
    return kind(map(_built, value)) if kind in (list, tuple) else value

"""Give the keys of River's rows their places in a vector. A key that is absent counts as 0, as in River."""

import math
import zlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from driftnest.errors import InputError
from driftnest.model.validation import as_rows
from driftnest.table.limits import MAX_VALUE

MAX_WIDTH = 1024  # Of a vector that has to grow. Past it, keys share places.
_SPARE = "(spare {})"


class Keys:
    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        listed = list(names)
        self.width = len(listed)
        self.places = {name: place for place, name in enumerate(listed) if name != _SPARE.format(place)}

    @property
    def names(self) -> tuple[str, ...] | None:
        spare = map(_SPARE.format, range(len(self.places), self.width))
        return (*map(str, self.places), *spare) if all(isinstance(key, str) for key in self.places) else None

    def with_room_for(self, keys: Iterable[Hashable], may_widen: bool) -> "Keys":
        """Keys that vary get as many places again, for those still to come."""
        wanted = list(dict.fromkeys([*self.places, *keys]))
        grown = Keys()
        grown.width = self.width or len(wanted)
        if may_widen and 2 * len(wanted) > grown.width and self.width:
            grown.width = max(min(3 * len(wanted), MAX_WIDTH), self.width)
        grown.places = {key: place for place, key in enumerate(wanted[: grown.width])}
        return grown

    def row(self, x: Mapping[Any, Any]) -> list[float]:
        """A key with no place shares one in the widest vector, and is left out of any other."""
        if len(x) == self.width == len(self.places):
            try:
                values: list[float] = [*map(x.get, self.places)]  # type: ignore[list-item]
                if math.hypot(*values) <= MAX_VALUE:
                    return values
            except (TypeError, OverflowError):
                pass
        values = [0.0] * self.width
        for key, value in x.items():
            if key in self.places:
                values[self.places[key]] += _number(key, value)
            elif self.width == MAX_WIDTH:
                values[zlib.crc32(repr(key).encode()) % MAX_WIDTH] += _number(key, value)
        return values


def _number(key: Hashable, value: Any) -> float:
    if isinstance(value, int | float) and abs(value) <= MAX_VALUE:
        return value
    try:
        return float(as_rows([[value]])[0][0, 0])
    except (TypeError, ValueError):
        raise InputError(f"Feature {key!r} must be a finite number; got {value!r}.") from None

"""Units, as they stand in a cell after a number, or in a row under the header."""

import re
from collections import Counter

import numpy as np

_BASES = r"Wh?|VAr?|V|Ah?|Hz|Pa|J|N|m|g|s|[Ll]|[Bb]|bps|bar|Sv"
_SYMBOLS = (
    rf"(?:[kKMGTPmcnuµμh]|[KMGTP]i)?(?:{_BASES}|bits?|sv)|dB[mAi]?|ppm|ppb|rpm|psi|mph|kph|"
    r"lu?x|mins?|hours?|days?|h|d|K|C|F|in|inHg|mmHg|ft|mi|lbs?|kt|kn|"
    r"(?i:deg(?:rees?)? ?[CFK]?|volts?|amps?|celsius|percent|sec|bytes)"
)
ONES = "ones"  # The unit of a column in which a bare prefix, as in 2.5k or 700Mi, stands for a factor.
_BARE_PREFIX = "k|[KMGT]i?"
_UNIT = (
    rf"(?:[%‰€$£]|[°º] ?[CFK]?|℃|℉|%? ?RH|(?:{_SYMBOLS})(?:\^?[23²³])?(?:/[A-Za-z]{{1,3}}(?:\^?[23²³])?)?)"
)
_PREFIXES = dict(
    zip("nuµμmchkKMGTP", 10.0 ** np.array([-9, -6, -6, -6, -3, -2, 2, 3, 3, 6, 9, 12, 15]), strict=True)
)
_PREFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_SECONDS = {
    "sec": 1,
    "min": 60,
    "mins": 60,
    "h": 3600,
    "hour": 3600,
    "hours": 3600,
    "d": 86_400,
    "day": 86_400,
    "days": 86_400,
}
_MULTIPLES = {name: (float(size), "s") for name, size in _SECONDS.items()} | {"bytes": (1.0, "B")}
_QUANTITY = re.compile(rf"([+\-\u2212]?\d[\d.,]*)\s*({_UNIT}|{_BARE_PREFIX})|([€$£])\s*(-?\d[\d.,]*)")
_HEADING = re.compile(rf"{_UNIT}|[\[(].{{0,15}}[\])]|-+|TS|RN|(?i:units?|[ymdhs]{{2,4}}[-/:. ][-/:. ymdhs]+)")


def factor_between(unit: str, other: str) -> float | None:
    """Return how many of the other make one unit, if the two differ only in size, as MiB and GiB do."""
    size, base = _in_base_units(unit)
    other_size, other_base = _in_base_units(other)
    return size / other_size if base == other_base else None


def size_of(unit: str) -> float | None:
    """Return a unit as a multiple of that without a prefix."""
    return _in_base_units(unit)[0] if re.fullmatch(f"{_UNIT}|{_BARE_PREFIX}", unit) else None


def are_comparable(unit: str, other: str) -> bool:
    """A number with no unit, given as "", is unclear only beside one with a prefix."""
    if unit and other:
        return factor_between(unit, other) is not None
    size, base = _in_base_units(unit or other)
    return size == 1 or base == ONES


def is_temperature(name: str) -> bool:
    """In such a column K is the kelvin. In others it stands for thousands."""
    return re.search(r"(?i)temp(?!o|l)|kelvin|cct|colou?r|^t($|[\d_ ])", name) is not None


def common_unit(name: str, cells: list[str], n_bare_numbers: int) -> str | None:
    """Return the unit in which most of these cells can be given, if there is one."""
    units = units_in(cells)
    usual = max(units, key=units.__getitem__, default=None)
    if not usual or not all(factor_between(unit, usual) for unit in units):
        return None
    # Thousands that mix with smaller numbers would have one or two digits.
    are_large = all(re.match(r"\d{3}", found[0]) for found in map(quantity, cells) if found)
    is_kelvin = units.keys() == {"K"} and (are_large or is_temperature(name))
    if is_kelvin or not factor_between(usual, ONES):
        return usual if 2 * units.total() > len(cells) else None
    is_varied = len(set(filter(quantity, cells))) >= 10  # 3G, 4G and 5G are names, and a lone 5k a slip.
    is_plain = is_varied or (units.keys() == {"K"} and 2 * units.total() > len(cells))
    return ONES if is_plain and 2 * (units.total() + n_bare_numbers) > len(cells) else None


def _in_base_units(unit: str) -> tuple[float, str]:
    head, slash, per = unit.partition("/")
    if re.fullmatch(_BARE_PREFIX, unit):
        return _PREFIXES[unit], ONES
    head = re.sub("bits?$", "b", head)
    if head in _MULTIPLES:
        return _MULTIPLES[head][0], _MULTIPLES[head][1] + slash + per
    found = re.fullmatch(rf"({'|'.join(_PREFIXES)})({_BASES})", head)
    return (_PREFIXES[found[1]], found[2] + slash + per) if found else (1.0, head + slash + per)


def quantity(cell: str) -> tuple[str, str] | None:
    """Return a cell's numeral and unit."""
    found = _QUANTITY.fullmatch(cell.strip())
    return found and (found[1] or found[4], found[2] or found[3])


def units_in(cells: list[str]) -> Counter[str]:
    return Counter(found[1] for found in map(quantity, cells) if found)


def is_row_of_units(cells: list[str]) -> bool:
    """Single letters alone may as well be names."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    units = [cell for cell in filled if _HEADING.fullmatch(cell)]
    return 2 * len(units) > len(filled) and any(len(unit) > 1 or not unit.isalpha() for unit in units)

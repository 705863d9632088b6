"""Units, as they stand in a cell after a number, or in a row under the header."""

import re
from collections import Counter

_SYMBOLS = (
    r"[kMGTmcnuµμh]?(?:Wh?|VAr?|V|Ah?|Hz|Pa|J|N|m|g|s|[Ll]|B|iB|bps|bar|[Ss]v)|dB[mAi]?|ppm|ppb|rpm|psi|mph|kph|"
    r"lu?x|min|h|K|C|F|in|inHg|mmHg|ft|mi|lbs?|kt|kn|"
    r"(?i:deg(?:rees?)? ?[CFK]?|volts?|amps?|celsius|percent|sec|bytes)"
)
_UNIT = (
    rf"(?:[%‰€$£]|[°º] ?[CFK]?|℃|℉|%? ?RH|(?:{_SYMBOLS})(?:\^?[23²³])?(?:/[A-Za-z]{{1,3}}(?:\^?[23²³])?)?)"
)
_QUANTITY = re.compile(rf"([+\-\u2212]?\d[\d.,]*)\s*({_UNIT})|([€$£])\s*(-?\d[\d.,]*)")
_HEADING = re.compile(rf"{_UNIT}|[\[(].{{0,15}}[\])]|-+|TS|RN|(?i:units?|[ymdhs]{{2,4}}[-/:. ][-/:. ymdhs]+)")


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

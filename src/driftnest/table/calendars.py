"""Numbers that are a date, or a part of one, and no reading."""

import re
from datetime import datetime

import numpy as np

from driftnest.kernels.arrays import Floats

_YEAR = r"#?(year|yr|yy|yyyy|jahr|ann[eé]e|a[nñ]o)"
_HOUR = r"hour|hr|hh|stunde|heure|hora"
_MINUTE = r"minute|mn"
_PART = (
    rf"(?i){_YEAR}|month|mon|mo|monat|mois|mes|week|weekday|day|dy|dd|doy|jday|julian([ _]?day)?|"
    rf"day[ _]?of[ _]?(year|month|week)|jour|d[ií]a|{_HOUR}|hhmm|{_MINUTE}"
)
# These may as well be a minimum, a rainfall or a label, unless they follow the next larger part.
_AFTER = {
    _YEAR: "mm|m",
    "monat|mm|m": "tag|d",
    f"{_HOUR}|h": f"{_MINUTE}|min|mi|mm",
    f"{_MINUTE}|min|mi|mm": "second|sec|ss|s",
}
_TIME_OF_DAY = r"time|hhmmss"
_LAYOUTS = {
    6: ("%y%m%d", "%d%m%y", "%m%d%y"),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M",),
    14: ("%Y%m%d%H%M%S",),
}
_NEXT_MONTH = 70  # The least step from a month's last day, as in 0131 to 0201.


def is_calendar(name: str, numbers: Floats, before: str | None, is_hinted: bool) -> bool:
    """``before`` is the column to the left, if that is a calendar. A hint is a name or a padding zero."""
    if (numbers % 1).any() or numbers.min() < 0:
        return False
    is_part = re.fullmatch(_PART, name) is not None
    dates = _packed_dates(numbers)
    if dates:
        is_forward = dates[0] < dates[-1] and np.diff(numbers).max() >= _NEXT_MONTH
        return bool(is_part or is_hinted or is_forward)
    follows = before is not None and any(
        re.fullmatch(larger, before, re.I) and re.fullmatch(own, name, re.I) for larger, own in _AFTER.items()
    )
    is_time = before is not None and re.fullmatch(_TIME_OF_DAY, name, re.I)
    is_pulse = name.lower() == "hr" and 24 < numbers.max() < 250
    most = 240_000 if is_time else 2400 if is_part else 60 if follows else -1
    return numbers.max() <= most and not is_pulse and _runs_one_way(numbers)


def _runs_one_way(numbers: Floats) -> bool:
    """A part of a date does, apart from when it starts over. A car's year does not."""
    steps = np.diff(numbers)
    signs = np.sign(steps[(steps != 0) & (np.abs(steps) <= np.ptp(numbers) / 2)])
    return not len(signs) or bool(abs(signs.mean()) > 0.6)


def _packed_dates(numbers: Floats) -> list[datetime]:
    """Return the dates that these digits spell, if they are in order."""
    changes = numbers[np.diff(numbers, prepend=-1) != 0]
    width = max((len(f"{numbers.max():.0f}") + 1) // 2 * 2, 6)
    for layout in _LAYOUTS.get(width, ()):
        try:
            dates = [datetime.strptime(f"{number:0{width}.0f}", layout) for number in changes]
        except ValueError:
            continue
        if sorted(dates) in (dates, dates[::-1]) and min(dates).year >= 1900 and max(dates).year < 2100:
            return dates
    return []

"""What users see of an alert."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from driftnest.kernels.arrays import Floats
from driftnest.storage.schema.alerts import ALERT
from driftnest.tracking.events import Contrast

AlertKind = Literal["new", "back", "over", "silence"]
Cause = Literal["state", "spike", "shift", "stuck", "schedule", "rate", "missing"]
_NOUNS = {"spike": "spike", "shift": "shift", "stuck": "stuck reading"}
_NOUNS |= {"schedule": "odd level", "rate": "surge", "missing": "absence"}
_CREEP_ROWS = 200
_USUAL_SIZE = 4.0  # Standard deviations.


@ALERT.bind
@dataclass(frozen=True)
class Alert:
    """A reason for someone to look. Rows count from 0 in the stream, or in a key's own rows.

    Attributes
    ----------
    id : The same on every delivery of this alert.
    kind : "new", "back", "over" or "silence".
    cluster : The id that the rows are labeled with. It is -1 for rows that a fixed model does not know.
    name, key : The cluster's name and the key, or None.
    row, time : Where the episode began.
    raised_row, raised_time : The last row that had been read when it was raised.
    severity : From 0 to 1. An "over" has that of the alert that it ends.
    summary : One sentence for a person.
    contrasts : Up to three features whose level moved, each against its usual level.
    swings : The same for the change from one row to the next.
    examples : Up to three rows of the episode.
    example_rows : Their row numbers.
    ends, duration, n_rows : For an "over": the id of the alert that it ends, and the episode's length in
        stream time and in rows. Otherwise None.
    about : For text: the keywords, or the template. Otherwise None.
    cause : What was noticed: "state", "spike", "shift", "stuck", "schedule", "rate" or "missing".
    ratio : For a rate, how many times the usual one it is. For a gap, how many usual gaps. Otherwise None.
    """

    id: str
    kind: AlertKind
    cluster: int
    name: str | None
    key: str | None
    row: int
    time: float
    raised_row: int
    raised_time: float
    severity: float
    summary: str
    contrasts: tuple[Contrast, ...]
    swings: tuple[Contrast, ...]
    examples: Floats = field(compare=False, repr=False)
    example_rows: tuple[int, ...]
    ends: str | None = None
    duration: float | None = None
    n_rows: int | None = None
    about: str | None = None
    cause: Cause = "state"
    ratio: float | None = None


def severity(kind: str, size: float) -> float:
    """It grows with the logarithm of the size, in standard deviations, so no two sizes look the same."""
    height = math.log1p(min(size, 1e12) / _USUAL_SIZE)
    return round((0.2 if kind == "back" else 0.4) + 0.6 * height / (height + 1.5), 3)


def alert_id(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=10).hexdigest()


def worded(alert: Alert) -> Alert:
    contrasts, swings = ([each._asdict() for each in part] for part in (alert.contrasts, alert.swings))
    return replace(alert, summary=sentence(alert, contrasts, swings))


def sentence(
    alert: Alert,
    contrasts: Iterable[Mapping[str, Any]],
    swings: Iterable[Mapping[str, Any]],
    is_dated: bool = False,
) -> str:
    """Say what happened. The contrasts come apart, since the command knows better names for them."""
    subject = f'"{alert.name}" (cluster {alert.cluster})' if alert.name else f"Cluster {alert.cluster}"
    own = subject if alert.name else subject.lower()
    where = "" if alert.key is None else f" at {alert.key}"
    if alert.kind == "over":
        length = f"{spoken(alert.duration or 0)} and " * (is_dated and bool(alert.duration)) + _rows(
            alert.n_rows or 0
        )
        if alert.cause != "state":
            link = "of" if alert.cause == "missing" else "in"
            subject = f"The {_NOUNS[alert.cause]}" + f" {link} {own}" * (alert.cluster >= 0)
        elif alert.cluster < 0:
            subject = "The new state"
        return f"{subject} is over{where}, after {length}."
    said = ", and ".join(moves(alert, contrasts, swings, is_dated)[:2])
    if alert.cause == "missing":
        subject = f"{subject} is missing" if alert.cluster >= 0 else "A gap"
    elif alert.kind == "back" or (alert.cause == "state" and alert.name):
        subject += {"schedule": " is back at an odd time", "rate": " surges"}.get(
            alert.cause, f" is {alert.kind}"
        )
    elif alert.cause == "state":
        subject = "Something new"
    else:
        noun = _NOUNS[alert.cause]
        subject = f"{'An' if noun[0] == 'o' else 'A'} {noun}" + f" in {own}" * bool(alert.name)
    return f"{subject}{where}: {said}."


def moves(
    alert: Alert,
    contrasts: Iterable[Mapping[str, Any]],
    swings: Iterable[Mapping[str, Any]],
    is_dated: bool = False,
) -> list[str]:
    """Say what moved, the largest move first."""
    if alert.about is not None:
        some = "a line" if alert.row == alert.raised_row else "many texts"
        return [f'{some} like "{alert.about}"' if alert.about else "many like rows"]
    n_rows = alert.raised_row - alert.row
    length = spoken(alert.raised_time - alert.time) if is_dated else _rows(n_rows)
    if alert.cause == "missing" and alert.ratio:
        what = "it has not come" if alert.cluster >= 0 else "no row came"
        return [f"{what} for {length}, which is {alert.ratio:,.0f} times the usual gap"]
    if alert.cause == "rate" and alert.cluster < 0:
        return [f"rows come {alert.ratio:,.1f} times as fast as usual"]
    if alert.cause in ("shift", "stuck") or (alert.cause in ("schedule", "missing") and alert.kind != "back"):
        return [_reading(alert.cause, each, length, n_rows) for each in contrasts] or ["a reading has moved"]
    found = [(each["strength"], _move(each, "is")) for each in contrasts]
    found += [(each["strength"], _move(each, "changes from row to row by")) for each in swings]
    ranked = [move for _, move in sorted(found, key=lambda move: -move[0])]
    return ranked or ["more rows than usual fit no current cluster"]


def spoken(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.{1 if seconds < 10 else 0}f} seconds"


def told_apart(*pair: float) -> list[str]:
    """Write two numbers with three digits, or as many more as it takes for them to differ."""
    pair = tuple(each if abs(each) > 1e-9 * max(map(abs, pair)) else 0.0 for each in pair)  # Rounding errors.
    digits = next(
        (digits for digits in range(3, 15) if len({f"{each:.{digits - 1}g}" for each in pair}) > 1), 3
    )
    return [f"{each:,.0f}" if 10**digits <= abs(each) < 1e15 else f"{each:.{digits}g}" for each in pair]


def _rows(n_rows: int) -> str:
    return f"{n_rows:,} row{'s' * (n_rows != 1)}"


def _reading(cause: Cause, contrast: Mapping[str, Any], length: str, n_rows: int) -> str:
    name, (value, usual) = _name(contrast["feature"]), told_apart(contrast["value"], contrast["elsewhere"])
    if cause == "stuck":
        return f"{name} has been {contrast['value']:g} for {length}"
    if cause == "shift":
        return (
            f"{name} has {'crept' if n_rows > _CREEP_ROWS else 'moved'} from {usual} to {value} over {length}"
        )
    return f"{name} is {value} (usually {usual} at this time)"


def _name(feature: str | int) -> str:
    return feature if isinstance(feature, str) else f"feature {feature}"


def _move(contrast: Mapping[str, Any], verb: str) -> str:
    feature, pair = contrast["feature"], (contrast["value"], contrast["elsewhere"])
    if contrast.get("is_share"):
        return f"{feature} in {max(pair[0], 0):.0%} of rows (usually {max(pair[1], 0):.0%})"
    value, usual = told_apart(*pair)
    return f"{_name(feature)} {verb} {value} (usually {usual})"

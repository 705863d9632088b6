"""What users see of an alert."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from driftnest.kernels.arrays import Floats
from driftnest.storage.schema.alerts import ALERT
from driftnest.tracking.events import Contrast

AlertKind = Literal["new", "back", "over", "silence"]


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


def sentence(
    alert: Alert,
    contrasts: Iterable[Mapping[str, Any]],
    swings: Iterable[Mapping[str, Any]],
    is_dated: bool = False,
) -> str:
    """Say what happened. The contrasts come apart, since the command knows better names for them."""
    subject = f'"{alert.name}" (cluster {alert.cluster})' if alert.name else f"Cluster {alert.cluster}"
    where = "" if alert.key is None else f" at {alert.key}"
    if alert.kind == "over":
        length = f"{spoken(alert.duration or 0)} and " * is_dated + f"{alert.n_rows:,} rows"
        return f"{subject if alert.cluster >= 0 else 'The new state'} is over{where}, after {length}."
    said = ", and ".join(moves(alert, contrasts, swings)[:2])
    subject = f"{subject} is {alert.kind}" if alert.kind == "back" or alert.name else "Something new"
    return f"{subject}{where}: {said}."


def moves(
    alert: Alert, contrasts: Iterable[Mapping[str, Any]], swings: Iterable[Mapping[str, Any]]
) -> list[str]:
    """Say what moved, the largest move first."""
    if alert.about is not None:
        return [f'many texts like "{alert.about}"' if alert.about else "many like rows"]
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
    digits = next(
        (digits for digits in range(3, 15) if len({f"{each:.{digits - 1}g}" for each in pair}) > 1), 3
    )
    return [f"{each:,.0f}" if 10**digits <= abs(each) < 1e15 else f"{each:.{digits}g}" for each in pair]


def _move(contrast: Mapping[str, Any], verb: str) -> str:
    feature, pair = contrast["feature"], (contrast["value"], contrast["elsewhere"])
    if contrast.get("is_share"):
        return f"{feature} in {max(pair[0], 0):.0%} of rows (usually {max(pair[1], 0):.0%})"
    value, usual = told_apart(*pair)
    name = feature if isinstance(feature, str) else f"feature {feature}"
    return f"{name} {verb} {value} (usually {usual})"

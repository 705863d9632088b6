"""What users see of an alert."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from driftnest.kernels.arrays import Floats
from driftnest.monitor.forecast import Forecast
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, real, require
from driftnest.storage.values import PLACE, Amount, Count, Label, Time
from driftnest.tracking.events import Contrast, Oscillation

AlertKind = Literal["new", "back", "over", "silence"]
Cause = Literal["state", "spike", "shift", "stuck", "relation", "peers", "schedule", "rate", "missing"]
Basis = Literal["usual", "state", "recent", "others", "peers", "hour", "stuck"]

_SEVERITY_AT_THE_LIMIT = 0.35
_SEVERITY_SLOPE = 0.68  # So a score of 2.5 has the severity 0.6, which receivers get as critical.


@saved
@dataclass(frozen=True)
class Alert:
    """A reason for someone to look. Rows count from 0 in the stream, or in a key's own rows.

    Attributes
    ----------
    id : str
        The same on every delivery of this alert.
    kind : {"new", "back", "over", "silence"}
        Whether an episode begins, begins again in a known cluster, ends, or is an absence.
    cluster : int
        The id that the rows are labeled with. It is -1 if they have none, or for the whole stream.
    name, key : str or None
        The cluster's name, and the key.
    row, time : int, float
        Where the episode began.
    raised_row, raised_time : int, float
        The last row that had been read when the alert was raised.
    severity : float
        From 0 to 1, by the alert score. An "over" has the severity of the alert that it ends.
    summary : str
        One sentence for a person.
    contrasts : tuple of Contrast
        Up to three features whose level moved, each against what it should have been.
    swings : tuple of Contrast
        The same for the change from one row to the next.
    examples : ndarray of shape (n_examples, n_features)
        Up to three rows of the episode.
    example_rows : tuple of int
        Their row numbers.
    ends : str or None
        For an "over", the id of the alert that it ends.
    duration : float or None
        For an "over", the episode's length in stream time.
    n_rows : int or None
        For an "over", the episode's length in rows.
    about : str or None
        For text, the keywords or the template. For a gap in a sensor that came late, that sensor.
    cause : {"state", "spike", "shift", "stuck", "relation", "peers", "schedule", "rate", "missing"}
        What was noticed.
    ratio : float or None
        For a rate, how many times the usual one it is. For a gap, how many usual gaps it lasted.
    bases : tuple of str
        For each contrast, where its expected value comes from: the "usual" level, the "state", the
        "recent" rows, the "others" among the readings, the key's "peers", or the "hour". A "stuck" reading
        has its usual level.
    keys : tuple of str
        All the keys that it is about, if several of a fleet have moved together. `key` is the worst of them,
        and comes first. Otherwise it is empty.
    oscillations : tuple of Oscillation
        Up to three readings that oscillate otherwise than in the commonest cluster. They are estimated from
        the rows up to the alert.
    forecasts : tuple
        For the report: how to work out the expected value of the contrasts by the "others" or the "hour".
    """

    id: str
    kind: AlertKind
    cluster: Label
    name: str | None
    key: str | None
    row: Count
    time: Time
    raised_row: Count
    raised_time: Time
    severity: Annotated[float, real(0, 1)]
    summary: str
    contrasts: tuple[Contrast, ...]
    swings: tuple[Contrast, ...]
    examples: Annotated[Floats, Array(PLACE, "n", FEATURES)] = field(compare=False, repr=False)
    example_rows: tuple[Count, ...]
    ends: str | None = None
    duration: Amount | None = None
    n_rows: Count | None = None
    about: str | None = None
    cause: Cause = "state"
    ratio: Amount | None = None
    bases: tuple[Basis, ...] = ()
    keys: tuple[str, ...] = ()
    oscillations: tuple[Oscillation, ...] = ()
    forecasts: tuple[Forecast, ...] = field(default=(), compare=False, repr=False)


@rule_of(Alert)
def _each_contrast_has_a_basis(alert: Any, settings: Any) -> None:
    require(len(alert.contrasts) == len(alert.bases), "contrasts and bases differ in number")


def severity_of(score: float) -> float:
    """Return the severity of an alert score at a sensitivity of 1. It never saturates."""
    if score < 1:
        return round(_SEVERITY_AT_THE_LIMIT * score, 3)
    height = _SEVERITY_SLOPE * math.log(min(score, 1e100))
    return round(1 - (1 - _SEVERITY_AT_THE_LIMIT) / (1 + height), 3)


def score_of(severity: float) -> float:
    """Undo `severity_of`."""
    if severity < _SEVERITY_AT_THE_LIMIT:
        return severity / _SEVERITY_AT_THE_LIMIT
    height = (1 - _SEVERITY_AT_THE_LIMIT) / max(1 - severity, 0.005) - 1
    return math.exp(height / _SEVERITY_SLOPE)


def alert_id(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=10).hexdigest()


def ending(opened: Alert, last_row: int, last_time: float, raised_row: int, raised_time: float) -> Alert:
    """Return the `over` of an alert whose episode had this last row."""
    return replace(
        opened,
        id=alert_id("over", opened.id),
        kind="over",
        raised_row=raised_row,
        raised_time=raised_time,
        ends=opened.id,
        duration=max(last_time - opened.time, 0.0),
        n_rows=max(last_row + 1 - opened.row, 1),
    )

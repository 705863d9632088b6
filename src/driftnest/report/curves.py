"""What the close-up of an alert draws, so that its cause shows."""

from dataclasses import dataclass
from typing import Annotated, Literal

from driftnest.monitor.alert import Alert, Basis
from driftnest.monitor.forecast import Forecast
from driftnest.storage.declare import saved
from driftnest.storage.kinds import real
from driftnest.storage.values import Count, Label
from driftnest.table.encoding import Encoding

_MOST_FEATURES = 2
Level = Annotated[float, real(-1e300, 1e300)]


@saved
@dataclass
class Curve:
    """A number for each row. A `step` is a reading's change from row to row, and a `gap` is the time's."""

    kind: Literal["reading", "step", "gap", "score"]
    feature: Count = 0
    basis: Basis = "usual"
    level: Level | None = None  # What was expected at the page.
    forecast: Forecast | None = None
    distance: Level = 0.0  # Of the reading from that level.
    origin: Level = 0.0  # Values are float32 offsets from it.
    peer_offset: Level = 0.0  # From the median of the other keys to what they suggest of this one.

    @property
    def has_moving_level(self) -> bool:
        return self.forecast is not None or self.basis == "peers"


@saved
@dataclass
class Share:
    """Rows that are counted: those with a category's value, or else those of a cluster."""

    feature: Count | None
    cluster: Label = -1  # With -1, they are the rows in no cluster that came before the alert.
    level: Level | None = None
    newest_known: Label = -1  # The highest id before the alert.


def planned(alert: Alert, encoding: Encoding) -> tuple[list[Curve], list[Share]] | None:
    """Return None for a sensor that came late. It is no feature, so its readings are not at hand."""
    names = encoding.feature_names()
    moves = sorted(alert.contrasts + alert.swings, key=lambda each: -each.strength)
    named = [each.feature for each in moves] + [each.feature for each in alert.oscillations]
    moved = list(dict.fromkeys(named))
    is_of_all_rows = alert.cluster < 0 and alert.cause in ("missing", "rate")
    if (is_of_all_rows and alert.about) or any(isinstance(each, str) and each not in names for each in moved):
        return None
    curves = []
    shares = []
    for name in moved[:_MOST_FEATURES]:
        feature = name if isinstance(name, int) else names.index(name)
        column, _ = encoding.slots()[feature]
        reading = _reading(alert, name, feature)
        if column.kind in ("category", "boolean"):
            shares.append(Share(feature, level=reading.level))
            continue
        curves.append(reading)
        swings = [each for each in alert.swings if each.feature == name and not column.is_log]
        curves += [Curve("step", feature, level=each.elsewhere) for each in swings]
    if not moved and (is_of_all_rows or alert.cause == "schedule"):
        curves += [Curve("gap")] if encoding.time_spelling else []
    elif not moved or alert.cause == "rate":
        shares.insert(0, Share(None, alert.cluster))
    return [*curves, Curve("score", level=1.0)], shares


def _reading(alert: Alert, name: str | int, feature: int) -> Curve:
    forecast = next((each for each in alert.forecasts if each.reading == feature), None)
    for contrast, basis in zip(alert.contrasts, alert.bases, strict=True):
        if contrast.feature == name:
            return Curve(
                "reading", feature, basis, contrast.elsewhere, forecast, contrast.value - contrast.elsewhere
            )
    return Curve("reading", feature)

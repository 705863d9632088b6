"""One sentence for each alert."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from driftnest.monitor.alert import Alert, alert_id
from driftnest.tracking.events import Oscillation

Moves = Iterable[Mapping[str, Any]]  # Contrasts as records, perhaps with a `basis` and `is_share`.

_NOUNS = {
    "spike": "spike",
    "shift": "shift",
    "stuck": "stuck reading",
    "relation": "broken relation",
    "peers": "departure from the peers",
    "schedule": "odd level",
    "rate": "surge",
    "missing": "absence",
}
_RETURNS = {"schedule": "is back at an odd time", "rate": "surges"}
_EXPECTATIONS = {
    "usual": "usually {}",
    "state": "usually {} in this state",
    "recent": "{} just before",
    "others": "the other readings predict {}",
    "peers": "its peers suggest {}",
    "hour": "usually {} at this time",
}


def worded(alert: Alert) -> Alert:
    """Return an alert with its summary, in the model's own names for features."""
    swings = [each._asdict() for each in alert.swings]
    contrasts = [
        each._asdict() | {"basis": basis} for each, basis in zip(alert.contrasts, alert.bases, strict=True)
    ]
    return replace(alert, summary=sentence(alert, contrasts, swings))


def with_key(alert: Alert, key: str) -> Alert:
    """Return an alert of one key's model, marked with that key."""
    ends = alert.ends and alert_id(key, alert.ends)
    return worded(replace(alert, key=key, id=alert_id(key, alert.id), ends=ends))


def sentence(alert: Alert, contrasts: Moves, swings: Moves, is_dated: bool = False) -> str:
    """Say what happened. The caller passes the contrasts, since the command renames their features."""
    where = where_of(alert)
    if alert.kind == "over":
        if alert.cause == "missing" and alert.cluster < 0 and alert.key and alert.raised_row == alert.row:
            # No row has come since the silence began.
            subject = f"The last of {len(alert.keys):,} silent keys" if alert.keys else alert.key
            return f"{subject} has expired, and is no longer watched."
        length = _rows(alert.n_rows or 0)
        if is_dated and alert.duration:
            length = f"{spoken(alert.duration)} and {length}"
        return f"{_what_ended(alert)} is over{where}, after {length}."
    said = ", and ".join(moves(alert, contrasts, swings, is_dated)[:2])
    return f"{_what_began(alert)}{where}: {said}."


def where_of(alert: Alert) -> str:
    if alert.key is None:
        return ""
    n_others = len(alert.keys) - 1
    if n_others < 1:
        return f" at {alert.key}"
    return f" at {alert.key} and " + (alert.keys[1] if n_others == 1 else f"{n_others:,} other keys")


def moves(alert: Alert, contrasts: Moves, swings: Moves, is_dated: bool = False) -> list[str]:
    """Say what moved, the largest move first."""
    length = spoken(alert.raised_time - alert.time) if is_dated else _rows(alert.raised_row - alert.row)
    if alert.cause == "missing" and alert.ratio:
        if alert.cluster < 0 and not is_dated:
            return [f"no row came for {alert.ratio:,.0f} times the usual gap"]
        what = "it has not come" if alert.cluster >= 0 else "no row came"
        return [f"{what} for {length}, which is {alert.ratio:,.0f} times the usual gap"]
    if alert.cause == "rate" and alert.cluster < 0 and alert.ratio:
        return [f"rows come {alert.ratio:,.1f} times as fast as usual"]
    if alert.cause == "schedule" and not alert.contrasts:
        return ["rows come at a time of day that has had none"]
    if alert.about is not None:
        some = "a line" if alert.row == alert.raised_row else "many texts"
        return [f'{some} like "{alert.about}"' if alert.about else "many like rows"]
    found = [(each, _level(each, length)) for each in contrasts]
    found += [(each, _swing(each)) for each in swings]
    found.sort(key=lambda move: -move[0]["strength"])
    # A reading's oscillation takes the place of its other moves, which come last.
    oscillations = {_name(each.feature): oscillation(each, "usual") for each in alert.oscillations}
    said = [oscillations.get(_name(each["feature"]), move) for each, move in found]
    said += [*oscillations.values(), *(move for _, move in found)]
    if said:
        return list(dict.fromkeys(said))
    if alert.cluster >= 0:
        return [f"far more rows than usual are in cluster {alert.cluster}"]
    return ["more rows than usual fit no current cluster"]


def oscillation(found: Oscillation, other: str | None = None) -> str:
    """Say how a reading oscillates, compared with ``other``, or else with the cluster that it names."""
    phrases = []
    for ratio, more, less in (found.width, "as wide", "narrower"), (found.speed, "as fast", "slower"):
        if ratio != 1:
            factor = max(ratio, 1 / ratio)
            times = f"{factor:,.0f}" if factor >= 10 else f"{factor:.2g}"
            phrases.append(f"{times} times {more if ratio > 1 else less}")
    link = "than" if (found.width if found.speed == 1 else found.speed) < 1 else "as"
    other = other or f"in cluster {found.against}"
    return f"{_name(found.feature)} swings {' and '.join(phrases)} {link} {other}"


def spoken(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.{1 if seconds < 10 else 0}f} seconds"


def told_apart(*pair: float) -> list[str]:
    """Write two numbers with three digits, or as many more as it takes for them to differ."""
    largest = max(map(abs, pair))
    rounding_error = 1e-9 * largest
    pair = tuple(each if abs(each) > rounding_error else 0.0 for each in pair)
    enough = (digits for digits in range(3, 15) if len({f"{each:.{digits - 1}g}" for each in pair}) > 1)
    digits = next(enough, 3)
    return [f"{each:,.0f}" if 10**digits <= abs(each) < 1e15 else f"{each:.{digits}g}" for each in pair]


def _cluster(alert: Alert, opens_sentence: bool = False) -> str:
    if alert.name:
        return f'"{alert.name}" (cluster {alert.cluster})'
    return f"{'Cluster' if opens_sentence else 'cluster'} {alert.cluster}"


def _what_began(alert: Alert) -> str:
    if alert.cause == "missing":
        return f"{_cluster(alert, opens_sentence=True)} is missing" if alert.cluster >= 0 else "A gap"
    if alert.kind == "back":
        return f"{_cluster(alert, opens_sentence=True)} {_RETURNS.get(alert.cause, 'is back')}"
    if alert.cause == "state":
        return f"{_cluster(alert)} is new" if alert.name else "Something new"
    noun = "odd time" if alert.cause == "schedule" and not alert.contrasts else _NOUNS[alert.cause]
    what = f"An {noun}" if noun.startswith("odd") else f"A {noun}"
    return f"{what} in {_cluster(alert)}" if alert.name else what


def _what_ended(alert: Alert) -> str:
    if alert.cause == "state":
        return _cluster(alert, opens_sentence=True) if alert.cluster >= 0 else "The new state"
    if alert.cluster < 0:
        return f"The {_NOUNS[alert.cause]}"
    return f"The {_NOUNS[alert.cause]} {'of' if alert.cause == 'missing' else 'in'} {_cluster(alert)}"


def _rows(n_rows: int) -> str:
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"


def _name(feature: str | int) -> str:
    return feature if isinstance(feature, str) else f"feature {feature}"


def _level(contrast: Mapping[str, Any], length: str) -> str:
    name = _name(contrast["feature"])
    if contrast["basis"] == "stuck":
        return f"{name} has been {contrast['value']:g} for {length}"
    expectation = _EXPECTATIONS[contrast["basis"]]
    if contrast.get("is_share"):
        share, usual_share = (f"{min(max(contrast[side], 0), 1):.0%}" for side in ("value", "elsewhere"))
        return f"{name} in {share} of rows ({expectation.format(usual_share)})"
    value, usual = told_apart(contrast["value"], contrast["elsewhere"])
    return f"{name} is {value} ({expectation.format(usual)})"


def _swing(contrast: Mapping[str, Any]) -> str:
    value, usual = told_apart(contrast["value"], contrast["elsewhere"])
    return f"{_name(contrast['feature'])} changes from row to row by {value} (usually {usual})"

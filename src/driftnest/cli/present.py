"""What a checkpoint's run is seeing now, and has seen lately, as lines for an operator."""

from collections.abc import Callable, Iterator
from typing import Any

from driftnest.cli.session import printable

_MOST_LINES = 50

Fact = dict[str, Any]


def print_present(facts: Fact) -> None:
    for line in _lines(facts["now"], facts.get("history")) if "now" in facts else ():
        print(printable(line))


def _lines(now: Fact, history: Fact | None) -> Iterator[str]:
    troubled = {alert["key"] for alert in now["open_alerts"]}
    if now["has_alerts"]:
        yield from _listed("Open alerts", now["open_alerts"], _episode)
    else:
        yield "Open alerts: unknown, since the run has no --alerts."
    yield from _listed("Now", sorted(now["states"], key=lambda each: each["key"] not in troubled), _state)
    if history:
        yield from _listed("Episodes, latest first", history["episodes"][::-1], _episode)
        yield from _listed("Visits, latest first", history["visits"][::-1], _visit)
        if history["complete_from"] is not None:
            yield f"The history is complete only from {_moment(history['complete_from'])}."
    yield ""


def _listed(title: str, facts: list[Fact], line: Callable[[Fact], str]) -> Iterator[str]:
    yield f"{title}:" + " none." * (not facts)
    yield from (f"  {line(each)}" for each in facts[:_MOST_LINES])
    if len(facts) > _MOST_LINES:
        yield f"  and {len(facts) - _MOST_LINES:,} more. --json gives all, and --key those of one key."


def _episode(each: Fact) -> str:
    end = "now" if each["end"] is None else _moment(each["end"])
    when = f"{_moment(each['start'])} to {end}"
    return f"{when}, severity {each['severity']:.2f}: {each['summary']} Id {each['id']}"


def _state(each: Fact) -> str:
    return f"{_subject(each)} since {_moment(each['start'])}, last row {_moment(each['end'])}"


def _visit(each: Fact) -> str:
    return f"{_moment(each['start'])} to {_moment(each['end'])}, {each['n_rows']:,} rows: {_subject(each)}"


def _subject(each: Fact) -> str:
    cluster = "no cluster" if each["cluster"] < 0 else f"cluster {each['cluster']}"
    return f"{each['key']} in " * (each["key"] is not None) + (
        f'"{each["name"]}" ({cluster})' if each["name"] else cluster
    )


def _moment(moment: Any) -> str:
    return moment[:19].replace("T", " ") if isinstance(moment, str) else f"{moment:,.13g}"

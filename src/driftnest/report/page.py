"""Fill the page's template, within a bound on its size.

Text from the input reaches the page only through Jinja's escaping, and its scripts only ever set it as text.
"""

import base64
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.outputs.alert_log import AlertLog
from driftnest.pipeline.outputs.examples import MOST_CHARACTERS, unpacked_row
from driftnest.pipeline.totals import Totals
from driftnest.plot import style
from driftnest.report.close_ups import CloseUp
from driftnest.report.history import History
from driftnest.report.views import notes_of, page_data

MOST_DATA_BYTES = 14_000_000  # With the chart library, the page stays under 20 MB.
_ROWS_FOR_ALERTS = 200
_EXAMPLE_SIZES = (3, MOST_CHARACTERS), (3, 600), (1, 600), (1, 100), (0, 0)  # Rows, and characters in each.


def render(
    title: str,
    fingerprint: int,
    histories: dict[str | None, History],
    close_ups: dict[str, CloseUp],
    log: AlertLog,
    labeler: Labeler,
    totals: Totals,
    is_running: bool,
    early_end: str | None,
) -> str:
    learner = labeler.learner
    data = page_data(histories, close_ups, log, labeler, totals)
    data["fingerprint"] = fingerprint
    data["looks"] = {
        "colors": style.COLORS,
        "darkColors": style.DARK_COLORS,
        "shapes": list(style.SHAPES),
    }
    for smaller in _ever_smaller(data):
        text = htmlsafe_json_dumps(smaller, separators=(",", ":"), allow_nan=False)
        if len(text) <= MOST_DATA_BYTES:
            break
    return template("page.html").render(
        title=title,
        algorithm=type(learner.template).__name__,
        totals=totals,
        n_alerts=log.n_alerts,
        is_short=max((each.open.stop for each in histories.values()), default=0) < _ROWS_FOR_ALERTS,
        n_keys=len(learner.models.current_keys) if learner.has_keys else None,
        is_running=is_running,
        early_end=early_end,
        has_passed_limit=any(map(_has_passed_limit, histories.values())),
        n_silenced=sum(bool(note.muted or note.quiet) for _, _, note in notes_of(learner)),
        data=text if histories else None,
    )


def _has_passed_limit(history: History) -> bool:
    return history.alert_scores is not None and bool(history.alert_scores.values.max() > 1)


def _ever_smaller(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Give up the example rows step by step, and then the keys and alerts that need least attention."""
    for n_rows, n_characters in _EXAMPLE_SIZES:
        smaller = _with_examples(data, n_rows, n_characters)
        yield smaller
        data = data | {"isTrimmed": True}
    while len(smaller["views"]) > 1 or len(smaller["alerts"]) > 1:
        lists = (name for name in ("views", "alerts", "keys") if smaller[name])
        smaller = smaller | {name: smaller[name][: (len(smaller[name]) + 1) // 2] for name in lists}
        yield smaller
    yield smaller | {"notes": None}


def _with_examples(data: dict[str, Any], n_rows: int, n_characters: int) -> dict[str, Any]:
    """An example becomes its row's number, the index of its column names in `headers`, and its cells."""
    headers: dict[tuple[str, ...], int] = {}

    def unpacked(owner: dict[str, Any]) -> dict[str, Any]:
        rows = [(row, *unpacked_row(text, n_characters)) for row, text in owner["examples"][:n_rows]]
        return owner | {
            "examples": [
                (row, headers.setdefault(tuple(names), len(headers)), cells) for row, names, cells in rows
            ]
        }

    views = [view | {"cards": list(map(unpacked, view["cards"]))} for view in data["views"]]
    return data | {"views": views, "alerts": list(map(unpacked, data["alerts"])), "headers": list(headers)}


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("driftnest.report", "assets"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset"] = lambda package, path: files(package).joinpath(path).read_text("utf-8")
    scripts = (each for each in (files("driftnest.report") / "assets").iterdir() if each.name.endswith(".js"))
    environment.globals["modules"] = {  # So that one file holds them, and they can import each other.
        f"report/{each.name}": "data:text/javascript;base64," + base64.b64encode(each.read_bytes()).decode()
        for each in scripts
    }
    return environment.get_template(name)

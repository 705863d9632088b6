"""Fill the page's template. Text from the input reaches it only through Jinja's escaping."""

import copy
import math
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from driftnest.io.times import show_time
from driftnest.model.estimator import StreamClusterer
from driftnest.model.learner import PlainLearner
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.totals import Totals
from driftnest.plot import style
from driftnest.report.cards import card_facts
from driftnest.report.frames import PAGE_VALUES
from driftnest.report.history import History
from driftnest.report.map_data import map_data


def render(
    title: str, histories: dict[str | None, History], labeler: Labeler, totals: Totals, is_running: bool
) -> str:
    learner, views, cards = labeler.learner, [], []
    for key, history in histories.items():
        model, describer = learner.models().get(key), labeler.describer(key)
        alive = set(model.clusters_) if model else set()
        view = _series(history, labeler.encoding.time_spelling)
        view["map"] = map_data(history, model or _blank(labeler), describer, PAGE_VALUES // len(histories))
        views.append(view | {"key": key})
        facts = list(card_facts(history, view["ids"], describer, alive))
        for card in facts if totals.classes and not learner.is_keyed else ():
            card["main_class"] = totals.main_class(card["id"]) if card["id"] in totals.counts else None
        cards.append(facts)
    looks: dict[str, Any] = {"colors": style.COLORS, "noise": style.NOISE_COLOR, "shapes": list(style.SHAPES)}
    looks["events"] = [(kind, shapes[0]) for kind, shapes in style.EVENT_SHAPES.items()]
    return _template().render(
        title=title,
        algorithm=type(labeler.learner.template).__name__,
        totals=totals,
        n_keys=len(learner.models()) if learner.is_keyed else None,
        is_running=is_running,
        views=views,
        cards=cards,
        looks=looks,
    )


def _blank(labeler: Labeler) -> StreamClusterer:
    """Return a model that has seen no rows, to stand in for that of an expired or unknown key."""
    model = copy.copy(labeler.learner.template)
    PlainLearner(model).begin(None, labeler.encoding.width, timed=True)
    return model


def _series(history: History, spelling: str | None) -> dict[str, Any]:
    frames, ids = history.frames, history.largest(history.budget.n_cards)
    scores = [
        (frame.scores[:2] / frame.scores[2]).round(3).tolist() if frame.scores[2] else None
        for frame in frames
    ]
    return {
        "edges": [history.first_row, *(frame.stop for frame in frames)],
        "times": spelling and [show_time(frame.time, spelling) for frame in frames],
        "ids": ids,
        "counts": [[frame.counts.get(cluster, 0) for frame in frames] for cluster in ids],
        "noise": [frame.counts.get(-1, 0) for frame in frames],
        "scores": scores if any(scores) else None,
        "events": [
            {"kind": event.kind, "cluster": event.cluster, "related": event.related, "row": event.row}
            for event in sorted(history.main_events(), key=lambda event: event.row)
        ],
        "nEvents": history.n_events,
    }


def _shown(value: float, beside: float) -> str:
    """Show enough digits to tell a value from the one beside it."""
    gap = min(abs(value - beside), abs(value)) or abs(value - beside) or 1.0
    decimals = min(max(1 - math.floor(math.log10(max(gap, abs(value - beside) / 100))), 0), 12)
    return f"{round(value, decimals) + 0.0:,.{decimals}f}" if abs(value) < 1e15 else f"{value:.3g}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("driftnest.report", "assets"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["beside"] = _shown
    environment.globals["asset"] = lambda package, path: files(package).joinpath(path).read_text("utf-8")
    return environment.get_template("page.html")

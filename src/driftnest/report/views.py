"""All that the page shows, as plain data. A view is the stream of one key, or the only stream."""

import copy
import heapq
from collections import defaultdict
from typing import Any

from driftnest.model.estimator import StreamClusterer
from driftnest.model.learner import Learner
from driftnest.model.single import SingleLearner
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.outputs.alert_log import AlertLog
from driftnest.pipeline.totals import Totals
from driftnest.report.cards import card_facts, catalog_cards
from driftnest.report.charts import close_up_data, map_data, readings_data
from driftnest.report.examples import shortened
from driftnest.report.frames import PAGE_VALUES
from driftnest.report.history import History
from driftnest.report.shown_alerts import MOST_LISTED_KEYS, ShownAlert, ShownAlerts
from driftnest.table.columns import TEXT

MOST_NOTES = 20_000


def page_data(
    histories: dict[str | None, History], shown: ShownAlerts, log: AlertLog, labeler: Labeler, totals: Totals
) -> dict[str, Any]:
    alerts = shown.worst(log)
    moved: dict[str | None, list[str]] = defaultdict(list)
    for alert in alerts:
        moved[alert.episode.key] += alert.details.features[:2]
    views = {
        key: _view(key, histories[key], moved[key], labeler, PAGE_VALUES // len(histories))
        for key in sorted(histories, key=shown.attention, reverse=True)
    }
    for card in views[None]["cards"] if totals.classes and None in views else ():
        if card["id"] in totals.counts:
            name, share = totals.main_class(card["id"])
            card["mainClass"] = shortened(name), share
    notes = _notes(labeler.learner)
    return {
        "views": list(views.values()),
        "alerts": [_alert(alert, histories, labeler) for alert in alerts],
        "hasOwnIds": labeler.learner.is_keyed,
        "nAlerts": shown.n_alerts,
        "keys": _keys(histories, shown, labeler.learner) if labeler.learner.has_keys else None,
        "notes": notes if len(notes) <= MOST_NOTES else None,
        "spelling": labeler.encoding.time_spelling,
        "textColumn": (text := labeler.encoding.with_role(TEXT)) and text.name,
    }


def _view(
    key: str | None, history: History, moved: list[str], labeler: Labeler, n_values: int
) -> dict[str, Any]:
    model = labeler.learner.models.serving(key)
    describer = labeler.describer(key)
    frames = history.frames
    cards = list(card_facts(history, describer, model.catalog_ if model else {}))
    if model:
        cards += catalog_cards(history, describer, model, key is not None and not labeler.learner.is_keyed)
    scores = [
        (frame.scores[:2] / frame.scores[2]).round(3).tolist() if frame.scores[2] else None
        for frame in frames
    ]
    has_map = not labeler.encoding.with_role(TEXT)
    return {
        "key": key,
        "edges": [history.first_row, *(frame.stop for frame in frames)],
        "times": [history.first_time, *(frame.time for frame in frames)],
        "pauses": history.pauses if labeler.encoding.time_spelling else [],
        "ids": [card["id"] for card in cards],
        "cards": cards,
        "counts": [[frame.counts.get(card["id"], 0) for frame in frames] for card in cards],
        "noise": [frame.counts.get(-1, 0) for frame in frames],
        "scores": scores if any(scores) else None,
        "events": [
            {
                "kind": event.kind,
                "cluster": event.cluster,
                "related": event.related,
                "at": (event.row, event.time),
            }
            for event in sorted(history.main_events(), key=lambda event: event.row)
        ],
        "nEvents": history.n_events,
        "readings": readings_data(history, describer, moved, n_values),
        "map": map_data(history, model or _blank(labeler), describer, n_values) if has_map else None,
    }


def _blank(labeler: Labeler) -> StreamClusterer:
    """Return a model that has seen no rows, to stand in for that of an expired or unknown key."""
    model = copy.copy(labeler.learner.template)
    SingleLearner(model).begin(None, labeler.encoding.width, timed=True)
    return model


def _alert(alert: ShownAlert, histories: dict[str | None, History], labeler: Labeler) -> dict[str, Any]:
    episode = alert.episode
    details = alert.details
    return {
        "kind": episode.kind,
        "cause": episode.cause,
        "key": episode.key,
        "cluster": episode.cluster,
        "start": episode.start,
        "end": episode.end,
        "severity": episode.severity,
        "moves": details.moves,
        "features": details.features,
        "examples": [(None, text) for text in details.examples],
        "id": alert.id,
        "closeUp": close_up_data(details, histories.get(episode.key), labeler.describer(episode.key)),
    }


def _keys(histories: dict[str | None, History], shown: ShownAlerts, learner: Learner) -> list[dict[str, Any]]:
    """List first the keys with an open alert, then by their worst alert, and then by size."""
    models = learner.models
    keys = learner.models.current_keys

    def n_rows(key: str) -> int:
        return (
            histories[key].open.stop
            if key in histories
            else learner.models.n_rows_of(key)
            if key in keys
            else 0
        )

    def line(key: str) -> dict[str, Any]:
        stream = learner.models[key].stream_ if key in models else None
        own = histories.get(key)
        return dict(zip(("open", "worst", "nAlerts"), shown.attention(key), strict=True)) | {
            "key": key if key in histories else shortened(key),
            "nRows": n_rows(key),
            "nClusters": len(stream.tracker.living) if stream else len(own.cards) if own else None,
            "lastTime": stream.clock.last_row_time if stream else own and own.frames[-1].time,
        }

    known: Any = dict.fromkeys([*histories, *shown.by_key, *keys])
    listed = heapq.nlargest(
        MOST_LISTED_KEYS, known, lambda key: (shown.attention(key), key in histories, n_rows(key))
    )
    return list(map(line, listed))


def _notes(learner: Learner) -> list[tuple[Any, ...]]:
    """The page's names file must keep the names of clusters that it does not show."""
    known = {key: dict(own) for key, own in (learner.models.notes or {}).items()}
    for key in learner.models.grown:
        notes = learner.models[key].stream_.catalog.notes
        if notes:
            known.setdefault(key, {}).update(notes)
    return [
        (key, cluster, note.name or "", note.muted, note.same_as, " | ".join(note.quiet))
        for key, own in known.items()
        for cluster, note in own.items()
        if note
    ]

"""All that the page shows, as plain data. A view is the stream of one key, or the only stream."""

import copy
import heapq
from collections import defaultdict
from typing import Any

from driftnest.model.estimator import StreamClusterer
from driftnest.model.learner import Learner
from driftnest.model.single import SingleLearner
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.outputs.alert_log import MOST_LISTED_KEYS, AlertLog, Episode, KeyAlerts
from driftnest.pipeline.outputs.examples import shortened
from driftnest.pipeline.totals import Totals
from driftnest.report.cards import card_facts, catalog_cards
from driftnest.report.charts import close_up_data, map_data, readings_data, score_data
from driftnest.report.close_ups import CloseUp
from driftnest.report.frames import PAGE_VALUES
from driftnest.report.history import History
from driftnest.report.scales import Scales
from driftnest.table.columns import TEXT
from driftnest.tracking.catalog import Note

MOST_NOTES = 20_000


def page_data(
    histories: dict[str | None, History],
    close_ups: dict[str, CloseUp],
    log: AlertLog,
    labeler: Labeler,
    totals: Totals,
) -> dict[str, Any]:
    alerts = log.worst()
    moved: dict[str | None, list[str]] = defaultdict(list)
    for episode in alerts.values():
        moved[episode.key] += episode.evidence.features[:2]
    views = {
        key: _view(key, histories[key], moved[key], labeler, PAGE_VALUES // len(histories))
        for key in sorted(histories, key=log.attention, reverse=True)
    }
    for card in views[None]["cards"] if totals.classes and None in views else ():
        if card["id"] in totals.counts:
            name, share = totals.main_class(card["id"])
            card["mainClass"] = shortened(name), share
    notes = [
        (key, cluster, note.name or "", note.muted, note.same_as, " | ".join(note.quiet))
        for key, cluster, note in notes_of(labeler.learner)
    ]
    text = labeler.encoding.with_role(TEXT)
    return {
        "views": list(views.values()),
        "alerts": [
            _alert(alert_id, episode, close_ups.get(alert_id), histories, labeler)
            for alert_id, episode in alerts.items()
        ],
        "hasAlertScores": labeler.has_alert_scores,
        "hasOwnIds": labeler.learner.is_keyed,
        "nAlerts": log.n_alerts,
        "keys": _keys(histories, log, labeler.learner) if labeler.learner.has_keys else None,
        "notes": notes if len(notes) <= MOST_NOTES else None,
        "spelling": labeler.encoding.time_spelling,
        "textColumn": text and text.name,
    }


def _view(
    key: str | None, history: History, moved: list[str], labeler: Labeler, n_values: int
) -> dict[str, Any]:
    model = labeler.learner.models.serving(key)
    describer = labeler.describer(key)
    scales = Scales(describer, model)
    frames = history.frames
    cards = list(card_facts(history, scales, model.catalog_ if model else {}))
    if model:
        cards += catalog_cards(history, describer, model, key is not None and not labeler.learner.is_keyed)
    scores = [
        (frame.scores[:2] / frame.scores[2]).round(3).tolist() if frame.scores[2] else None
        for frame in frames
    ]
    has_map = labeler.encoding.width > 1 and not labeler.encoding.with_role(TEXT)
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
        "readings": readings_data(history, scales, moved, n_values),
        "alertScores": score_data(history, scales),
        "map": map_data(history, model or _blank(labeler), scales, n_values) if has_map else None,
    }


def _blank(labeler: Labeler) -> StreamClusterer:
    """Return a model that has seen no rows, to stand in for that of an expired or unknown key."""
    model = copy.copy(labeler.learner.template)
    SingleLearner(model).begin(None, labeler.encoding.width, timed=True)
    return model


def _alert(
    alert_id: str,
    episode: Episode,
    close_up: CloseUp | None,
    histories: dict[str | None, History],
    labeler: Labeler,
) -> dict[str, Any]:
    evidence = episode.evidence
    model = labeler.learner.models.serving(episode.key) if episode.key in histories else None
    scales = Scales(labeler.describer(episode.key), model)
    return {
        "kind": episode.kind,
        "cause": episode.cause,
        "key": episode.key,
        "keys": [key if key in histories else shortened(key) for key in episode.keys],
        "nKeys": episode.n_keys,
        "cluster": episode.cluster,
        "start": episode.start,
        "end": episode.end,
        "severity": episode.severity,
        "moves": evidence.moves,
        "features": evidence.features,
        "examples": [(None, text) for text in evidence.examples],
        "id": alert_id,
        "closeUp": close_up_data(close_up, scales) if episode.key in histories else None,
    }


def _keys(histories: dict[str | None, History], log: AlertLog, learner: Learner) -> list[dict[str, Any]]:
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
        history = histories.get(key)
        alerts = log.by_key.get(key, KeyAlerts())
        return {
            "nOpen": len(alerts.open),
            "worst": alerts.worst,
            "nAlerts": alerts.count,
            "key": key if key in histories else shortened(key),
            "nRows": n_rows(key),
            "nClusters": len(stream.tracker.living) if stream else len(history.cards) if history else None,
            "lastTime": stream.clock.last_row_time if stream else history and history.frames[-1].time,
        }

    known: Any = dict.fromkeys([*histories, *log.by_key, *keys])
    listed = heapq.nlargest(
        MOST_LISTED_KEYS, known, lambda key: (log.attention(key), key in histories, n_rows(key))
    )
    return list(map(line, listed))


def notes_of(learner: Learner) -> list[tuple[str | None, int, Note]]:
    """The page's names file must keep the names of clusters that it does not show."""
    known = {key: dict(of_the_key) for key, of_the_key in (learner.models.notes or {}).items()}
    for key in learner.models.grown:
        notes = learner.models[key].stream_.catalog.notes
        if notes:
            known.setdefault(key, {}).update(notes)
    return [
        (key, cluster, note)
        for key, of_the_key in known.items()
        for cluster, note in of_the_key.items()
        if note
    ]

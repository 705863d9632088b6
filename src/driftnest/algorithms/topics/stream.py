"""A stream of texts. Its window holds times and labels, while the engine holds the texts."""

from dataclasses import dataclass, replace

import numpy as np

from driftnest.algorithms.topics.bursts import Bursts, Episode, Seen
from driftnest.algorithms.topics.engine import N_EXAMPLES, SHOWN_CHARACTERS, About, TextEngine
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.alerting import alert_id, with_ids, worded
from driftnest.model.geometry import METRICS, Euclidean
from driftnest.model.stream import Call, Stream
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.catalog import CatalogEntry, Note
from driftnest.tracking.events import Cluster

_WARM_UP = 500  # Rows, or one window if that is shorter.


@dataclass
class TextStream(Stream):
    engine: TextEngine

    @property
    def geometry(self) -> Euclidean:
        return METRICS["euclidean"]

    @property
    def is_watched(self) -> bool:
        return self.engine.bursts is not None

    def set_alerts(self, are_on: bool) -> None:
        if are_on != self.is_watched or are_on != self.settings["alerts"]:
            self.settings, self.engine.bursts = (
                self.settings | {"alerts": are_on},
                Bursts() if are_on else None,
            )

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        labels, scores = np.empty(len(rows), np.int64), np.empty(len(rows))
        self.engine.predict(rows, labels, scores)
        return labels, scores

    def renumber(self) -> dict[int, int]:
        new_ids = super().renumber()
        if bursts := self.engine.bursts:
            for key, episode in bursts.episodes.items():
                bursts.episodes[key] = replace(
                    episode, alert=episode.alert and with_ids(episode.alert, new_ids)
                )
        return new_ids

    def clusters(self, only: set[int] | None = None, values: Floats | None = None) -> dict[int, Cluster]:
        found = super().clusters(only)
        for cluster, each in found.items():
            about = self.engine.about.get(cluster, About())
            each = replace(each, exemplars=np.zeros((len(about.rows), 1)), exemplar_rows=about.rows)
            found[cluster] = replace(
                each, keywords=about.keywords, template=about.template, texts=about.texts
            )
        return found

    def entries(self) -> dict[int, CatalogEntry]:
        found = super().entries()
        for cluster, entry in found.items():
            about = self.engine.about.get(cluster, About())
            profile = replace(entry.profile, examples=np.array(about.texts, object), example_rows=about.rows)
            found[cluster] = replace(
                entry, profile=replace(profile, keywords=about.keywords, template=about.template)
            )
        return found

    def _hold(self, piece: Call, times: Floats) -> slice:
        place = self.window.append(None, times, piece.weights)
        self.engine.next_id = max(self.engine.next_id, self.tracker.next_id)
        self.engine.hold(piece.rows, self.window.buffer.weights[place])
        return place

    def _refresh(self, closes: bool) -> Ints:
        engine = self.engine
        engine.tracked = frozenset(self.tracker.tracks.keys() | self.tracker.graveyard.graves.keys())
        labels = super()._refresh(closes)
        remembered = engine.known_ids().union(self.catalog.lives["id"].tolist())
        engine.about = {cluster: about for cluster, about in engine.about.items() if cluster in remembered}
        return labels

    def _watch(self, piece: Call, positions: Floats, times: Floats, scores: Floats) -> list[Alert]:
        engine, first_row, alerts = self.engine, self.clock.n_rows - len(times), list[Alert | None]()
        assert engine.bursts
        strange, total = engine.strange_score(), sum(engine.weights.values()) or 1.0
        pairs = zip(piece.labels.tolist(), times.tolist(), scores.tolist(), piece.rows.tolist(), strict=True)
        rows = [
            Seen(label, row, time, text[:SHOWN_CHARACTERS], content if score > strange else None)
            for row, (label, time, score, (text, content)) in enumerate(pairs, first_row)
            if row >= min(_WARM_UP, self.window.size)
        ]
        shares = {cluster: weight / total for cluster, weight in engine.weights.items()}
        for seen, key, bar in engine.bursts.take(rows, engine.kinship, shares, engine.usual_share):
            alerts.append(
                self._opening(engine.bursts, seen, key, bar)
                if bar
                else self._closing(engine.bursts, seen, key)
            )
        return list(filter(None, alerts))

    def _opening(self, bursts: Bursts, latest: Seen, key: int, bar: float) -> Alert | None:
        own, cluster, alert = [seen for seen in bursts.recent if seen.key == key], max(key, -1), None
        if not self.catalog.notes.get(cluster, Note()).muted:
            lives, shown = self.catalog.lives, own[-N_EXAMPLES:]
            is_known = cluster in lives["id"][(lives["first_row"] < own[0].row) & (lives["n_rows"] > 0)]
            alert = Alert(
                id=alert_id("text", latest.row, latest.time, latest.text),
                kind="back" if is_known else "new",
                cluster=cluster,
                name=self.catalog.names().get(cluster),
                key=None,
                row=own[0].row,
                time=own[0].time,
                raised_row=latest.row,
                raised_time=latest.time,
                severity=round(
                    (0.2 if is_known else 0.4) + 0.6 * len(own) / (latest.row - own[0].row + 1), 3
                ),
                summary="",
                contrasts=(),
                swings=(),
                examples=np.zeros((len(shown), 1)),
                example_rows=tuple(seen.row for seen in shown),
                about=self.engine.words_about(key, [seen.text for seen in own])[:SHOWN_CHARACTERS],
            )
        bursts.episodes[key] = Episode(alert := alert and worded(alert), bar, len(own), latest)
        return alert

    def _closing(self, bursts: Bursts, latest: Seen, key: int) -> Alert | None:
        episode, cluster = bursts.episodes.pop(key), max(key, -1)
        if not (opened := episode.alert):
            return None
        ended = replace(opened, id=alert_id("over", opened.id), kind="over", ends=opened.id, cluster=cluster)
        ended = replace(
            ended, name=self.catalog.names().get(cluster), raised_row=latest.row, raised_time=latest.time
        )
        return worded(replace(ended, duration=episode.last.time - opened.time, n_rows=episode.n_rows))

"""A stream of texts. Its window holds times and labels, while the engine holds the texts."""

from dataclasses import dataclass, replace

import numpy as np

from driftnest.algorithms.topics.engine import N_EXAMPLES, SHOWN_CHARACTERS, About, TextEngine
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.geometry import METRICS, Euclidean
from driftnest.model.outliers import Outliers
from driftnest.model.profiles import ClusterSnapshot
from driftnest.model.steps import Call, Settled
from driftnest.model.stream import Stream
from driftnest.monitor.alert import Alert
from driftnest.monitor.state import CONTINUED, UNSURE
from driftnest.tracking.catalog import CatalogEntry


class OutlyingTexts(Outliers):
    """A text that fits its topic only weakly is an outlier, since any text is a little like some topic."""

    engine: TextEngine
    crowding = 0.12
    fewest_rows = 0

    def among(self, positions: Floats, labels: Ints, scores: Floats) -> Ints:
        return np.flatnonzero(scores > self.engine.strange_score())

    def open_rows(self, indices: Ints) -> Floats:
        pairs = np.empty((len(indices), 2), object)
        for row, index in enumerate(indices.tolist()):
            pairs[row, 1] = self.engine.contents[index]
        return pairs

    def near(self, positions: Floats, others: Floats) -> Flags:
        return self.engine.are_alike(positions[:, 1].tolist(), others[:, 1].tolist())

    def claimed_score(self) -> float:
        return min(self.engine.strange_score(), 0.5)

    def moments(self, indices: Ints) -> tuple[Floats, Floats]:
        return np.zeros(1), np.zeros(1)


@dataclass
class TextStream(Stream):
    engine: TextEngine

    @property
    def geometry(self) -> Euclidean:
        return METRICS["euclidean"]

    @property
    def outliers(self) -> Outliers:
        return OutlyingTexts(
            self.engine, self.window, self.tracker, self.outlier_buffer, self.space, self.geometry
        )

    def values_of(self, rows: Floats) -> Floats:
        return np.zeros((len(rows), 1))

    def evidence(self, labels: Ints, scores: Floats | None, judged: Floats | None = None) -> Ints:
        assert scores is not None
        is_weak = (scores > self.engine.strange_score()) & (labels >= 0)
        found = np.where(is_weak, UNSURE, super().evidence(labels, scores, judged))
        return np.where(self.engine.continued(judged), CONTINUED, found)

    def likeness(self, rows: Floats) -> dict[int, float]:
        return self.engine.likeness(rows)

    def explained(self, alert: Alert) -> Alert:
        about = self.engine.words_about(alert.cluster)[:SHOWN_CHARACTERS]
        return replace(
            alert, about=about, severity=max(alert.severity, self.engine.least_severity(alert.cluster))
        )

    def with_words(self, snapshot: ClusterSnapshot) -> ClusterSnapshot:
        about = self.engine.about.get(snapshot.id, About())
        words = {"keywords": about.keywords, "template": about.template, "texts": about.texts}
        return snapshot._replace(
            exemplars=np.zeros((len(about.rows), 1)), exemplar_rows=about.rows, words=words
        )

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
        held = self.window.append(None, times, piece.weights)
        self.engine.hold(piece.rows, self.window.buffer.weights[held], self.tracker.ids)
        return held

    def admit(self, cluster: int, indices: Ints, mean: Floats, variance: Floats) -> None:
        super().admit(cluster, indices, mean, variance)
        engine = self.engine
        indices = np.sort(indices[indices >= 0])
        texts = [engine.texts[index] for index in indices.tolist()]
        first = engine.n_rows - len(engine.texts)
        shown = tuple(text[:SHOWN_CHARACTERS] for text in texts[:N_EXAMPLES])
        about = replace(engine.describe(cluster, texts), texts=shown)
        engine.about[cluster] = replace(about, rows=tuple((first + indices[:N_EXAMPLES]).tolist()))

    def _refresh(self, closes: bool, is_last: bool = False) -> Settled:
        engine = self.engine
        engine.tracked = frozenset(self.tracker.known)
        settled = super()._refresh(closes, is_last)
        remembered = engine.known_ids().union(self.catalog.lives["id"].tolist())
        engine.about = {cluster: about for cluster, about in engine.about.items() if cluster in remembered}
        return settled

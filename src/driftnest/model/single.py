"""The learner of one stream."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model import lookahead, overlap
from driftnest.model.estimator import StreamClusterer
from driftnest.model.judging import end_judging, judge
from driftnest.model.learner import Answer, Learner
from driftnest.model.models import Models
from driftnest.model.parameters import thread_count
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.model.validation import Names
from driftnest.table.completion import Session


class SingleLearner(Learner):
    model: StreamClusterer

    def __init__(self, model: StreamClusterer) -> None:
        self.model = model
        self.models = Models(model)

    def begin(self, names: Names, n_features: int, timed: bool) -> Stream:
        stream = self.model.factory.start(np.empty((0, n_features)), names, timed)
        stream.set_notes((self.models.notes or {}).get(None, {}))
        self.model.stream_ = stream
        return stream

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        return [Session(None, slice(None), self.model.metadata_)]

    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        if not learn:
            return judge(self.models, rows, keys, times)
        model = self.model
        stream = model.stream_
        is_named = self.models.notes is not None
        call = Call.of(rows, times, scored=True, immediate=immediate, named=is_named, monitored=model.alerts)
        first_row = stream.clock.n_rows
        outcome = stream.outcome = Outcome(call.labels)
        stream.set_alerts(model.factory.alert_settings)
        if self.overlaps_stages and overlap.pays(stream, call):
            overlap.feed(stream, call)
        else:
            lookahead.feed(stream, call, thread_count(vars(model).get("n_jobs")))
        stream.pass_on_advice()
        alerts = [(alert.raised_row - first_row, alert) for alert in outcome.alerts]
        return Answer(
            call.labels, call.scores_or_scratch(), outcome.events, alerts, call.names, call.alert_scores
        )

    def flush(self, *, learn: bool = True) -> Answer:
        if not learn:
            return end_judging(self.models)
        model = self.model.flush()
        names = self.models.names_of(model.labels_, None)
        return Answer.at_the_end(model.events_, model.alerts_)._replace(labels=model.labels_, names=names)

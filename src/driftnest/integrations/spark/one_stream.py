"""One large stream with ACSC. Executors cluster its windows, and the driver gives them lasting ids."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

from driftnest.algorithms.acsc.estimator import ACSC
from driftnest.errors import InputError, RowError
from driftnest.integrations.spark.columns import Columns, feature_names, matrix_of
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import look_up
from driftnest.model.independent import Worked
from driftnest.model.keyed.estimator import KeyedClusterer
from driftnest.model.lookahead import jobs, take_run
from driftnest.model.scaling import LEARNED_SCALES
from driftnest.model.single import SingleLearner
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.tracking.events import Event, with_profiles
from driftnest.tracking.summary import Space

_ROWS_IN_A_BLOCK = 50_000
_VALUES_IN_A_BLOCK = 4_000_000


class OneStream(NamedTuple):
    """The result of `cluster_one_stream`."""

    rows: DataFrame  # The input, with `cluster` and `outlier_score`.
    events: list[Event]
    model: ACSC  # As the last row left it.


def cluster_one_stream(frame: DataFrame, model: ACSC, *, sequence: str, features: Sequence[str]) -> OneStream:
    """Give the settled labels that `partial_fit` and then `flush` would give to the rows in order.

    The input is read twice, so it must not change. The driver sees each window's summary, and the rows
    of only the first window and the last two.

    Parameters
    ----------
    frame : A batch DataFrame.
    model : ACSC with a fixed `epsilon`, and a `scale` of None or fixed bounds. Only its parameters are used.
    sequence : A column of integers that count the rows with no gap and no repeat.
    features : Columns of numbers, booleans, arrays of them, or ML vectors.
    """
    if not isinstance(model, ACSC) or model.epsilon == "auto" or str(model.scale) in LEARNED_SCALES:
        raise InputError(
            "One stream needs ACSC with a number for epsilon, and None or fixed bounds for scale."
        )
    if frame.isStreaming:
        raise InputError("One stream needs a batch DataFrame. For a streaming one, use cluster_by_key.")
    columns = Columns(frame, features)
    rows = columns.frame.select("*", columns.sequence(sequence), columns.vector())
    plan = _Plan.of(rows, KeyedClusterer(model).model, columns.features)
    rows = rows.withColumn("block", sql.expr(f"(sequence - {plan.first}) div {plan.block_rows}"))
    labeler, events, learned = _track(rows.select("block", "sequence", "vector"), plan)

    def label(block: pa.Table) -> pa.Table:
        return labeler.label(block).select([*passed, "cluster", "outlier_score"])

    passed = columns.passed
    schema = columns.schema_with({"cluster": types.LongType(), "outlier_score": types.DoubleType()})
    labeled = rows.groupBy("block").applyInArrow(label, schema)
    return OneStream(columns.restored(labeled, ["cluster", "outlier_score"]), events, learned)


@dataclass(frozen=True)
class _Plan:
    template: Any
    names: tuple[str, ...]
    first: int  # The lowest sequence number.
    n_rows: int
    block_rows: int

    @classmethod
    def of(cls, rows: DataFrame, template: Any, features: list[str]) -> "_Plan":
        facts = sql.min("sequence"), sql.max("sequence"), sql.count("sequence"), sql.count("*")
        [(first, last, n_numbered, n_rows, width)] = rows.agg(
            *facts, sql.min_by(sql.size("vector"), "sequence")
        ).collect()
        if not n_rows:
            raise InputError("The DataFrame has no rows.")
        if n_numbered < n_rows or last - first + 1 != n_rows:
            raise InputError(
                f"The sequence must count the rows with no gap, but {n_rows:,} rows run from {first} to "
                f"{last}, and {n_rows - n_numbered:,} have no number."
            )
        width = max(width or 1, 1)
        size = template.window_size
        n_windows = max(min(_ROWS_IN_A_BLOCK, _VALUES_IN_A_BLOCK // width) // size, 1)
        return cls(template, feature_names(features, width), first, n_rows, n_windows * size)

    @property
    def middle(self) -> range:
        """The rows that executors cluster. The first window and a short last one depend on other state."""
        size = self.template.window_size
        return range(min(size, self.n_rows), max((self.n_rows // size - 1) * size, min(size, self.n_rows)))

    def new_learner(self) -> tuple[SingleLearner, Stream]:
        learner = SingleLearner(replace(self.template))
        return learner, learner.begin(self.names, len(self.names), timed=False)

    def checked(self, table: pa.Table, start: int, stop: int, learner: SingleLearner) -> Floats:
        """Return the features of a table that is sorted, and must hold exactly these rows."""
        if not np.array_equal(table["sequence"].to_numpy() - self.first, np.arange(start, stop)):
            raise InputError(
                f"The sequence has a gap or a repeat from {self.first + start} to {self.first + stop - 1}."
            )
        try:
            return learner.model.factory.later_rows(
                learner.model.stream_, matrix_of(table["vector"], len(self.names))
            )
        except RowError as error:
            name = self.names[error.column] if isinstance(error.column, int) else error.column
            where = f"Sequence {self.first + start + error.row}, feature {name!r}"
            raise InputError(f"{where}: {error.problem}") from None

    def work(self, block: pa.Table) -> Iterator[tuple[int, Worked]]:
        """Yield the first row and the clustering of each run of middle windows in a sorted block."""
        learner, stream = self.new_learner()
        size = self.template.window_size
        offset = block["block"][0].as_py() * self.block_rows
        rows = self.checked(block, offset, min(offset + self.block_rows, self.n_rows), learner)
        start = max(offset, self.middle.start)
        rows = rows[start - offset : max(self.middle.stop, start) - offset]
        for job in jobs(stream, rows, None, start // size):
            yield start, (worked := job())
            start += len(worked.row_groups)


@dataclass(frozen=True)
class _Labeler:
    """The second pass. A window is a pure function of its rows, so it is worked out again and not stored."""

    plan: _Plan
    ids: Ints  # Of each middle window's groups in turn.
    starts: Ints  # Where each window's ids begin.
    end_labels: Ints  # Of the rows outside the middle.
    end_scores: Floats

    def label(self, block: pa.Table) -> pa.Table:
        block = block.sort_by("sequence")
        plan = self.plan
        numbers = block["sequence"].to_numpy() - plan.first
        size = plan.template.window_size
        ends = np.where(numbers < plan.middle.stop, 0, numbers - len(plan.middle))
        ends = np.where(numbers < plan.middle.start, numbers, ends)
        labels = self.end_labels[ends]
        scores = self.end_scores[ends]
        for start, worked in plan.work(block):
            for number, summary in enumerate(worked.summaries()):
                first = number * size
                row = start + number * size
                space = Space(*worked.spaces[number])
                here = slice(row - numbers[0], row - numbers[0] + size)
                groups = worked.row_groups[first : first + size]
                look_up(
                    summary.lookup(space), worked.positions[first : first + size], labels[here], scores[here]
                )
                labels[here] = np.where(groups < 0, -1, self.ids[self.starts[row // size - 1] + groups])
        return block.append_column("cluster", pa.array(labels)).append_column(
            "outlier_score", pa.array(scores)
        )


def _track(rows: DataFrame, plan: _Plan) -> tuple[_Labeler, list[Event], ACSC]:
    learner, stream = plan.new_learner()
    events = list[Event]()
    middle = plan.middle
    model = learner.template
    outside = ~(sql.col("sequence") - plan.first).between(middle.start, middle.stop - 1)
    ends = rows.where(outside).toArrow().sort_by("sequence")

    def learn(table: pa.Table, start: int, stop: int) -> tuple[Ints, Floats]:
        values = plan.checked(table, start, stop, learner)
        labels, scores, raised, *_ = learner.feed(values)
        events.extend(raised)
        n_open = model.n_open_rows_
        if n_open:
            labels[-n_open:], scores[-n_open:] = model.flush().labels_, model.outlier_score(values[-n_open:])
            events.extend(model.events_)
        return labels, scores

    results = [learn(ends[: middle.start], 0, middle.start)]
    ids = []
    for worked in _summaries(rows, plan):
        stream.outcome = Outcome()
        call = Call(
            worked.positions, None, None, np.empty(len(worked.row_groups), np.int64), None, None, False
        )
        take_run(stream, worked, call)
        for groups, settled in zip(
            *(each.reshape(len(worked.spaces), -1) for each in (worked.row_groups, call.labels)), strict=True
        ):
            numbers, first_rows = np.unique(groups, return_index=True)
            ids.append(settled[first_rows[numbers >= 0]])
        events.extend(stream.outcome.events)
    results.append(learn(ends[middle.start :], middle.stop, plan.n_rows))
    events.extend(model.flush().events_)
    starts = np.cumsum([0, *map(len, ids)])
    labels, scores = (np.concatenate(parts) for parts in zip(*results, strict=True))
    return (
        _Labeler(plan, np.concatenate([*ids, [-1]]), starts, labels, scores),
        with_profiles(events),
        cast(ACSC, learner.model),
    )


def _summaries(rows: DataFrame, plan: _Plan) -> Iterator[Worked]:
    """Yield each run of middle windows in order. Their rows stay on the executors."""

    def summarize(block: pa.Table) -> pa.Table:
        runs = (worked for _, worked in plan.work(block.sort_by("sequence")))
        windows = [worked._replace(positions=worked.positions[:0].copy()) for worked in runs]
        return pa.table({"block": block["block"][:1], "windows": [pickle.dumps(windows)]})

    blocks = rows.groupBy("block").applyInArrow(summarize, "block long, windows binary").persist()
    try:
        for block in blocks.orderBy("block").toLocalIterator():
            yield from pickle.loads(block.windows)
    finally:
        blocks.unpersist()

"""Cluster a file, a pipe or a topic from end to end. `driftnest run` is this function."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

from pyarrow import feather, parquet

from driftnest.api.alerting import warn_of_undelivered
from driftnest.api.assembly import Assembly
from driftnest.api.frames import in_python, with_index
from driftnest.api.options import Options, PathLike
from driftnest.errors import InputError
from driftnest.io.delivery.receivers import is_receiver
from driftnest.io.sinks import output_format_of
from driftnest.model.learners import learner_for
from driftnest.pipeline.totals import Totals
from driftnest.table import flat
from driftnest.table.encoding import Encoding
from driftnest.table.frames import SOURCE, is_frame


class RunDetails(NamedTuple):
    encoding: Encoding
    totals: Totals
    files: dict[str, Any]  # The paths of the rows, events and alerts, or what those files held.


@dataclass(frozen=True)
class RunResult:
    """What a run did. After a resumed run, the counts cover the earlier runs too.

    Attributes
    ----------
    model : The model as the run left it, or None if the run was stopped before any row came.
    notes : What the run assumed about its input.
    seconds : How long it took.
    is_complete : False if the run was stopped before the end of an input that has one.
    n_undelivered : How many alerts a URL or topic has not taken. The command then exits with 1.
    """

    model: Any
    notes: tuple[str, ...]
    seconds: float
    is_complete: bool
    _encoding: Encoding = field(repr=False)
    _totals: Totals = field(repr=False)
    n_undelivered: int = 0
    _files: dict[str, Any] = field(default_factory=dict, repr=False)  # Their paths, or what they held.

    def to_frame(self, what: str = "catalog") -> Any:
        """Return the "catalog", or the run's "rows", "events" or "alerts", as a flat pandas data frame.

        A run on a data frame keeps all four, and the rows keep their index unless some were skipped.
        A run on files reads the last three from those that it wrote.
        """
        if what not in ("rows", "events", "alerts"):
            return self.model.to_frame(what)
        content = self._files.get(what)
        if content is None:
            raise InputError(
                f"The run kept no {what}. Give it a file for them, as {what.replace('rows', 'output')}=."
            )
        pandas = flat.imported_pandas()
        if what == "rows" and isinstance(content, str):
            kind = output_format_of(content, None) or "csv"
            return (
                pandas.read_json(content, lines=True)
                if kind == "jsonl"
                else getattr(pandas, f"read_{kind}")(content)
            )
        content = _read(content, what) if isinstance(content, str) else content
        if what != "rows":
            learner = learner_for(self.model)
            shows_key = learner.has_keys if what == "alerts" else learner.is_keyed
            is_text = "encoder" in learner.template.factory.settings
            return flat.frame_of(what, content, learner.models.grown, shows_key=shows_key, is_text=is_text)
        rows = content.to_pandas()
        index = self._files.get("index")
        return rows if index is None else rows.set_axis(index)

    @property
    def details(self) -> RunDetails:
        """:meta private:"""
        return RunDetails(self._encoding, self._totals, self._files)

    @property
    def columns(self) -> dict[str, str]:
        """For each column: "number", "boolean", "category" or "vector", or why it is no feature."""
        return {column.name: column.kind for column in self._encoding.columns}

    @property
    def n_rows(self) -> int:
        return self._totals.n_rows

    @property
    def n_noise(self) -> int:
        return self._totals.size_of(-1)

    @property
    def n_skipped(self) -> int:
        return self._totals.n_skipped

    @property
    def n_events(self) -> dict[str, int]:
        """How many events of each kind there were."""
        return dict(self._totals.events)

    @property
    def n_alerts(self) -> dict[str, int]:
        """How many alerts of each kind there were."""
        return dict(self._totals.alerts)

    @property
    def scores(self) -> dict[str, float]:
        """With `label`: purity, F, Rand and ARI over blocks of 1,000 rows, and without keys, stream ARI."""
        if not self._totals.classes:
            return {}
        stream = {} if learner_for(self.model).is_keyed else {"stream ARI": self._totals.stream_score()}
        return self._totals.window_scores()[0] | stream


def run(
    input: PathLike | Sequence[PathLike] | Any,
    output: PathLike | None = None,
    *,
    algorithm: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
    log: Sequence[str] = (),
    categories: Sequence[str] = (),
    rate: Sequence[str] = (),
    missing: Sequence[str] = (),
    text: str | None = None,
    encoder: Any = None,
    label: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    key: str | None = None,
    fleet: bool = False,
    every: Any = None,
    pivot: Sequence[str] = (),
    max_late: Any = None,
    max_idle: Any = None,
    scale: str | None = None,
    metric: str | None = None,
    rhythm: str | int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    on_bad_row: str = "error",
    bad_rows: PathLike | None = None,
    fill_missing: str | float | None = None,
    labels: str | None = None,
    events: PathLike | None = None,
    alerts: PathLike | Sequence[PathLike] | bool = (),
    alert_score: bool = False,
    min_severity: float = 0.0,
    sensitivity: float | None = None,
    timezone: str | None = None,
    reset_reference: bool = False,
    silence: Any = None,
    names: PathLike | None = None,
    report: PathLike | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 2.0,
    save_model: PathLike | None = None,
    load_model: PathLike | None = None,
    learn: bool = True,
    format: str | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    output_format: str | None = None,
    guard_formulas: bool = True,
    kafka: Mapping[str, Any] | None = None,
    follow: bool = False,
    rotated_in: PathLike | Sequence[PathLike] = (),
    on_gap: str = "error",
    roll: Any = None,
    stop_at_end: bool = False,
    prometheus: str | int | None = None,
    dry_run: bool = False,
    progress: Callable[[int, int | None], None] | None = None,
    stop: threading.Event | None = None,
) -> RunResult:
    """Cluster the rows of the input, and write them with their `cluster` and `outlier_score`.

    The input may also be a pandas, Polars or Arrow data frame. A `DatetimeIndex` is then the time, and
    ``alerts=True`` keeps the alerts for `to_frame`.

    Each argument matches the option of `driftnest run` with the same name. ``parameters`` is ``--set``,
    and ``weights`` is ``--weight``. ``progress`` is called with the rows read so far, and the total if it
    is known. Setting ``stop`` ends the run cleanly, as Ctrl-C does for the command.
    """
    arguments = dict(locals())
    del arguments["input"]
    arguments["stop"] = stop or threading.Event()
    if alerts is True and (checkpoint or not is_frame(input)):
        raise InputError(
            "alerts=True needs a data frame and no checkpoint. Give a file, as alerts='alerts.jsonl'."
        )
    if isinstance(alerts, bool):
        arguments["alerts"] = ()
    if is_frame(input):
        return _run_on_frame(input, arguments)
    paths = [input] if isinstance(input, str | os.PathLike) else list(input)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "The input must be one or more paths, or a data frame, as from pandas.DataFrame(rows)."
        )
    return _run(Options(inputs=[os.fspath(path) for path in paths], **arguments))


def _run(options: Options) -> RunResult:
    began = perf_counter()
    with ExitStack() as stack:
        assembly = Assembly(options, stack)
        built = assembly.build()
        if not built:
            return RunResult(None, (), perf_counter() - began, True, Encoding([]), Totals())
        runner, deliveries = built
        if options.dry_run:
            notes = (*assembly.notes, *[assembly.reading] * bool(assembly.reading))
            return RunResult(
                None,
                notes,
                perf_counter() - began,
                True,
                assembly.encoding or runner.labeler.encoding,
                Totals(),
            )
        try:
            runner.run(deliveries)
        except InputError:
            warn_of_undelivered(runner.outputs.outboxes, bool(options.checkpoint))
            raise
        runner.outputs.judge_skipping(runner.state.position.n_rows, is_finished=not options.stop.is_set())
    return RunResult(
        runner.labeler.described_model(),
        tuple(assembly.notes),
        perf_counter() - began,
        options.is_live or not options.stop.is_set(),
        runner.labeler.encoding,
        runner.outputs.totals,
        warn_of_undelivered(runner.outputs.outboxes, bool(options.checkpoint)),
        _files_of(options),
    )


def _files_of(options: Options) -> dict[str, Any]:
    alerts = (each for each in options.alerts if not is_receiver(each))
    paths = {"rows": options.output, "events": options.events, "alerts": next(alerts, None)}
    return {name: path for name, path in paths.items() if path and Path(path).is_file() and not options.roll}


def _run_on_frame(frame: Any, arguments: dict[str, Any]) -> RunResult:
    """It is read as a file, so the two cannot differ. What has no other place is kept for `to_frame`."""
    table, names = with_index(frame)
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "data frame.arrow"))
        feather.write_feather(table, path, "uncompressed")
        files = {"output": "rows.parquet", "events": "events.jsonl", "alerts": "alerts.jsonl"}
        temporary: dict[str, Any] = {
            name: str(Path(folder, file))
            for name, file in files.items()
            if not (arguments[name] or arguments["checkpoint"])
        }

        def reworded(message: str) -> str:
            return in_python(message.replace(path, SOURCE), names.columns)

        try:
            result = _run(Options(inputs=[path], frame=names, **arguments | temporary))
        except InputError as error:
            raise InputError(reworded(str(error))) from None
        kept = {
            name: _read(file, name)
            for name, file in result.details.files.items()
            if file in temporary.values()
        }
    index = getattr(frame, "index", None)
    sums_up = arguments["every"] or arguments["pivot"]
    if "rows" in kept and index is not None and not sums_up and len(index) == len(kept["rows"]):
        kept["index"] = index
        kept["rows"] = kept["rows"].drop_columns(
            [name for name in names.from_index if name in kept["rows"].column_names]
        )
    return replace(result, notes=tuple(map(reworded, result.notes)), _files=result.details.files | kept)


def _read(path: str, what: str) -> Any:
    if what == "rows":
        return parquet.read_table(path)
    return list(map(json.loads, Path(path).read_bytes().splitlines()))

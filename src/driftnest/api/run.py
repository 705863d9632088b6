"""Cluster a file or a pipe from end to end. `driftnest run` is this function."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from driftnest.api.algorithms import DEFAULT_ALGORITHM, load
from driftnest.api.models import build_model, encoding_of
from driftnest.errors import InputError
from driftnest.io.chunk import ReadOptions
from driftnest.io.sinks import LineFile, open_sink
from driftnest.io.sources import check_inputs, count_rows, read_chunks
from driftnest.io.text import is_live
from driftnest.io.times import checked_spelling, find_spelling
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.columns import LABEL, TIME, decoded, find_column
from driftnest.pipeline.features import Encoding
from driftnest.pipeline.intake import Intake, peek
from driftnest.pipeline.labeler import Labeler, Mode
from driftnest.pipeline.outputs import Outputs
from driftnest.pipeline.runner import pump
from driftnest.pipeline.totals import Totals

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class RunResult:
    """The model as the run left it, what became of each column, and the totals."""

    model: StreamClusterer
    encoding: Encoding
    totals: Totals
    notes: tuple[str, ...]
    seconds: float


def run(
    input: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    algorithm: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    label: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    scale: str | None = None,
    metric: str | None = None,
    seed: int | None = None,
    labels: str | None = None,
    events: PathLike | None = None,
    save_model: PathLike | None = None,
    load_model: PathLike | None = None,
    learn: bool = True,
    format: str | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    guard_formulas: bool = True,
    progress: Callable[[int, int | None], None] | None = None,
) -> RunResult:
    """Cluster the rows of the input, and write them with their `cluster` and `outlier_score`.

    Each argument matches the option of `driftnest run` with the same name. ``parameters`` is
    ``--set``. ``progress`` is called with the rows read so far, and the total if it is known.
    """
    began = perf_counter()
    inputs = [os.fspath(path) for path in ([input] if isinstance(input, str | os.PathLike) else input)]
    features, ignore = ([names] if isinstance(names, str) else names for names in (features, ignore))
    check_inputs(inputs)
    _check_targets(inputs, [os.fspath(path) for path in (output, events, save_model) if path])
    if features and ignore:
        raise InputError("Give --features or --ignore, not both.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , (got {decimal!r}).")
    if load_model and (algorithm or parameters or features or ignore or scale or metric or seed is not None):
        raise InputError(
            "A loaded model keeps its own algorithm, settings and features. Leave those options out."
        )
    if not learn and not load_model:
        raise InputError("--no-learn needs --load-model.")
    live = any(map(is_live, inputs))
    mode = _label_mode(labels, learn, live)
    sink = open_sink(os.fspath(output), guard_formulas) if output else None
    model = load(load_model) if load_model else None

    options = ReadOptions(format, encoding, delimiter, decimal, header, skip_rows)
    sample, source, chunks = peek(read_chunks(inputs, options), live)
    label = label and find_column(label, sample.column_names, source)
    time = time and find_column(time, sample.column_names, source)
    roles = {name: role for name, role in ((label, LABEL), (time, TIME)) if name}
    if model is None:
        plan = Encoding.plan(sample, source, features, ignore, roles)
        model = build_model(algorithm or DEFAULT_ALGORITHM, parameters or {}, plan, scale, metric, seed)
    else:
        plan = encoding_of(model, sample, source, roles)

    if plan.time and not plan.time.spelling:
        plan.time.spelling = (
            checked_spelling(time_format)
            if time_format
            else find_spelling(decoded(sample[time]), f"{source}, column {time!r}")
        )
    intake = Intake(plan, sample.column_names, model.metric, bool(sink and sink.is_text), learn)
    outputs = Outputs(sink, LineFile(os.fspath(events)) if events else None, label, Totals())
    total = count_rows(inputs, options)
    report = (lambda n_rows: progress(n_rows, total)) if progress else (lambda n_rows: None)
    pump(chunks, intake, Labeler(model, plan.feature_names(), mode), outputs, report)
    model.metadata_["columns"] = plan.to_plain()
    if save_model:
        model.save(save_model)
    return RunResult(model, plan, outputs.totals, tuple(intake.notes), perf_counter() - began)


def _label_mode(labels: str | None, learn: bool, live: bool) -> Mode:
    if labels not in (None, "settled", "immediate"):
        raise InputError(f"--labels must be settled or immediate; got {labels!r}.")
    if not learn:
        return "predict"
    return "immediate" if labels == "immediate" or (labels is None and live) else "settled"


def _check_targets(inputs: list[str], targets: list[str]) -> None:
    """Refuse, before any work, a target that cannot be written or that would destroy something."""
    taken = [Path(path).resolve() for path in inputs if path != "-"]
    if targets.count("-") > 1:
        raise InputError("Only one output can go to standard output.")
    for target in (Path(path) for path in targets if path != "-"):
        if any(
            target.resolve() == other or (target.exists() and other.exists() and target.samefile(other))
            for other in taken
        ):
            raise InputError(f"{target} is also an input or another output. Choose another name.")
        if target.is_dir() or not target.resolve().parent.is_dir():
            raise InputError(f"{target} cannot be written: it is a folder, or its folder does not exist.")
        taken.append(target.resolve())

"""The options of a run, and the checks that need no data."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from driftnest.api.algorithms import DEFAULT_ALGORITHM, estimator_class
from driftnest.errors import InputError
from driftnest.io.kafka.client import is_kafka
from driftnest.io.sources import check_inputs
from driftnest.io.text import is_live
from driftnest.model.parameters import thread_count
from driftnest.pipeline.labeler import Mode

PathLike = str | os.PathLike[str]
_PATHS = "output", "events", "bad_rows", "report", "save_model", "load_model", "checkpoint"
_OF_THE_MODEL = [
    "algorithm",
    "parameters",
    "features",
    "ignore",
    "weights",
    "log",
    "scale",
    "metric",
    "seed",
    "max_idle",
]
# These change no row that was already written, so a resumed run may change them.
_FREE = {"inputs", "on_bad_row", "bad_rows", "report", "save_model", "checkpoint", "checkpoint_every", "jobs"}
_FREE |= {"kafka", "stop_at_end", "prometheus", "progress", "stop"}


@dataclass(kw_only=True)
class Options:
    inputs: list[str]
    output: str | None
    algorithm: str | None
    parameters: Mapping[str, Any] | None
    features: Sequence[str]
    ignore: Sequence[str]
    weights: Mapping[str, float] | None
    log: Sequence[str]
    label: str | None
    time: str | None
    time_format: str | None
    key: str | None
    max_idle: Any
    scale: str | None
    metric: str | None
    seed: int | None
    jobs: int | None
    on_bad_row: str
    bad_rows: str | None
    fill_missing: str | float | None
    labels: str | None
    events: str | None
    report: str | None
    checkpoint: str | None
    checkpoint_every: float
    save_model: str | None
    load_model: str | None
    learn: bool
    format: str | None
    encoding: str
    delimiter: str | None
    decimal: str | None
    header: bool | None
    skip_rows: int | None
    sheet: str | None
    output_format: str | None
    guard_formulas: bool
    kafka: Mapping[str, Any] | None
    stop_at_end: bool
    prometheus: str | int | None
    progress: Callable[[int, int | None], None] | None
    stop: threading.Event

    def __post_init__(self) -> None:
        for name in _PATHS:
            setattr(self, name, getattr(self, name) and os.fspath(getattr(self, name)))
        for name in ("features", "ignore", "log"):
            names = getattr(self, name) or ()
            setattr(self, name, [names] if isinstance(names, str) else list(names))
        for name in ("on_bad_row", "labels", "scale", "metric", "fill_missing"):
            if isinstance(word := getattr(self, name), str):
                setattr(self, name, word.strip().lower())
        check_inputs(self.inputs)
        thread_count(self.jobs)
        self._check_combinations()
        self._check_targets()

    @property
    def is_live(self) -> bool:
        return any(is_kafka(path) or is_live(path) for path in self.inputs)

    @property
    def mode(self) -> Mode:
        if not self.learn:
            return "predict"
        must_not_wait = self.labels is None and (self.is_live or self.key)
        return "immediate" if self.labels == "immediate" or must_not_wait else "settled"

    def lasting(self) -> dict[str, str]:
        """Return the options that a checkpoint holds fixed. Those left at nothing are left out."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _FREE}
        for name in ("output", "events", "load_model"):  # The folder may move. Sinks check their own files.
            values[name] = values[name] and Path(values[name]).name
        values |= {
            "algorithm": estimator_class(self.algorithm or DEFAULT_ALGORITHM).__name__,
            "seed": self.seed or None,
            "labels": self.mode,
            "input": f"topic {Path(self.inputs[0]).name}"
            if is_kafka(self.inputs[0])
            else "a pipe"
            if self.is_live
            else "files",
        }
        return {
            name: repr(dict(sorted(value.items())) if isinstance(value, Mapping) else value)
            for name, value in values.items()
            if value is not None and not (isinstance(value, Mapping | list) and not value)
        }

    def _check_combinations(self) -> None:
        of_the_model = [name for name in _OF_THE_MODEL if getattr(self, name) not in (None, [], {})]
        for is_wrong, message in (
            (self.features and self.ignore, "Give --features or --ignore, not both."),
            (self.decimal not in (None, ".", ","), f"--decimal must be . or , (got {self.decimal!r})."),
            (
                self.labels not in (None, "settled", "immediate"),
                f"--labels must be settled or immediate; got {self.labels!r}.",
            ),
            (
                self.on_bad_row not in ("error", "skip"),
                f"--on-bad-row must be error or skip; got {self.on_bad_row!r}.",
            ),
            (self.bad_rows and self.on_bad_row != "skip", "--bad-rows needs --on-bad-row skip."),
            (not self.checkpoint_every >= 0, "--checkpoint-every must be 0 or more seconds."),
            (not self.learn and not self.load_model, "--no-learn needs --load-model."),
            (self.max_idle is not None and not self.key, "--max-idle needs --key."),
            (
                self.key and self.labels == "settled",
                "With --key, labels are immediate, since a quiet key would hold up all later rows.",
            ),
            (
                self.load_model and of_the_model,
                f"A loaded model keeps its own settings. Leave out {', '.join(of_the_model)}.",
            ),
        ):
            if is_wrong:
                raise InputError(message)

    def _check_targets(self) -> None:
        """Refuse, before any work, a target that cannot be written or that would destroy something."""
        targets = [path for name in _PATHS[:5] if (path := getattr(self, name))]
        if any(is_kafka(path) for path in (self.report, self.save_model) if path):
            raise InputError("A report or a saved model must be a file, not a topic.")
        if targets.count("-") > 1 or "-" in (self.report, self.save_model):
            raise InputError("Only one output can go to standard output, and it must be rows or events.")
        if is_kafka(self.inputs[0]) and self.inputs[0] in targets:
            raise InputError("The input's topic cannot also be an output.")
        taken = [Path(path).resolve() for path in self.inputs if path != "-"]
        for target in (Path(path) for path in targets if path != "-" and not is_kafka(path)):
            if any(
                target.resolve() == other or (target.is_file() and other.exists() and target.samefile(other))
                for other in taken
            ):
                raise InputError(f"{target} is also an input or another output. Choose another name.")
            if target.is_dir() or not target.resolve().parent.is_dir():
                raise InputError(f"{target} cannot be written: it is a folder, or its folder does not exist.")
            taken.append(target.resolve())

"""What a checkpoint holds fixed. Options are compared by what they mean, not by how they are spelled."""

import codecs
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from driftnest.api.algorithms import estimator_class
from driftnest.api.models import default_algorithm, new_model, time_columns
from driftnest.api.options import COLUMNS, FREE, READ, WRITTEN, Options, names_of
from driftnest.errors import InputError, warn
from driftnest.io.formats.records import given_delimiter
from driftnest.io.kafka.client import is_kafka
from driftnest.io.read_options import ReadOptions
from driftnest.io.sinks import output_format_of
from driftnest.io.sources import format_of
from driftnest.model.learners import Model, learner_for
from driftnest.pipeline.checkpoint import Checkpoint
from driftnest.storage.files import blamed_on
from driftnest.storage.kinds import require
from driftnest.table.cells.durations import seconds_of
from driftnest.table.cells.times import NUMBER, checked_spelling, zone_of
from driftnest.table.columns import find_column
from driftnest.table.encoding import Encoding

_LASTING = [each.name for each in fields(Options) if each.name not in names_of(FREE)]
# The other defaults follow from the input, or else the model and the columns hold their result.
_KEPT: dict[str, Any] = {
    each.name: type(each.default) for each in fields(Options) if each.name in _LASTING and each.default
}
_KEPT["labels"] = str
_AS_SETTINGS = {"scale": "scale", "metric": "metric", "rhythm": "rhythm", "seed": "random_state"}
# Each takes a value that may be None, and the options around it.
_MEANINGS: dict[str, Callable[[Any, Options], Any]] = {
    "encoder": lambda name, _: name or "words",
    "algorithm": lambda name, options: estimator_class(name or default_algorithm(options)).__name__,
    "missing": lambda words, _: sorted({str(word).strip().lower() for word in words}),
    "time_format": lambda spelling, _: spelling and checked_spelling(spelling),
    "fill_missing": lambda rule, _: rule if rule in (None, "previous", "median") else float(rule),
    "labels": lambda when, options: when if when == "predict" else replace(options, labels=when).mode,
    "format": lambda name, options: format_of(options.inputs[0], ReadOptions(name)),
    **dict.fromkeys(("every", "max_late"), lambda span, _: seconds_of(span)),
    "encoding": lambda name, _: codecs.lookup(name).name,
    "delimiter": lambda mark, _: given_delimiter(mark),
    "output_format": lambda name, options: output_format_of(options.output or "", name),
    # The folder may move. Sinks check their own files.
    **dict.fromkeys(names_of(WRITTEN) + names_of(READ), lambda path, _: path and Path(path).name),
}


def first_choices(options: Options, model: Model) -> tuple[dict[str, Any], list[str]]:
    """Return what each lasting option came to, and the names of those that were asked for."""
    learner = learner_for(model)
    choices = {name: getattr(options, name) for name in _LASTING}
    choices |= {
        name: _meaning(name, choices[name], options)
        for name in ("algorithm", "labels", "output", "events", "load_model", "names")
    }
    choices["parameters"] = {
        name: learner.template.factory.settings.get(name) for name in options.parameters or ()
    }
    choices["max_idle"] = options.max_idle and learner.model.max_idle
    return choices | {"input": _kind_of_input(options)}, list(filter(options.asks_for, _LASTING))


def resumed(options: Options, state: Checkpoint) -> Options:
    """Return the options with the choices that the run began with, or refuse those that ask for others."""
    with blamed_on(f"The checkpoint in {options.checkpoint}"):
        require(state.choices.keys() >= {*_LASTING, "input"}, "an option has no value")
    for name, before, now in _comparisons(options, state):
        if before != now:
            before, now = ("not given" if each is None else repr(each) for each in (before, now))
            raise InputError(
                f"The checkpoint in {options.checkpoint} was made with other settings: {name} was {before}, "
                f"and is now {now}. Set it back, or use a new folder."
            )
    columns = state.periods.plan.inputs if state.periods else Encoding.from_plain(state.columns).columns
    spelling = Encoding(columns).time_spelling
    zone = zone_of(spelling)
    if options.timezone and spelling not in (None, NUMBER) and zone != options.timezone:
        warn(
            f"The checkpoint reads times that name no zone as {zone or 'UTC'}, as it began. If yours are in "
            f"{options.timezone}, use a new folder, with --load-model {options.checkpoint}."
        )
    kept = {name: state.choices[name] for name in _KEPT if isinstance(state.choices[name], _KEPT[name])}
    return replace(options, **kept)


def _comparisons(options: Options, state: Checkpoint) -> Iterator[tuple[Any, ...]]:
    """Yield the old and the new meaning of all that either run asked for."""
    yield "input", state.choices["input"], _kind_of_input(options)
    asked = [name for name in _LASTING if name in state.asked or options.asks_for(name)]
    if not state.choices["names"]:  # They may come later, but then add no column.
        asked = [name for name in asked if name != "names"]
    sums = state.periods.plan.sums if state.periods else []
    known = list(dict.fromkeys([*state.names, *(name for each in sums for name in each[:2])]))
    for name in asked:
        if name in (*_AS_SETTINGS, "parameters", "max_idle"):
            continue
        values = state.choices[name], getattr(options, name)
        if name == "time":
            yield name, *(_time_columns(value, state.names) for value in values)
        elif name in names_of(COLUMNS):
            yield name, *(_columns(value, known) for value in values)
        else:
            yield name, *(_meaning(name, value, options) for value in values)
    if options.load_model:
        return
    # Building the model anew brings its settings to one form, whichever option gave them.
    began = learner_for(state.model)
    algorithm = type(began.template).__name__
    fresh = learner_for(new_model(replace(options, algorithm=algorithm), Encoding.from_plain(state.columns)))
    yield "max_idle", *(getattr(each.model, "max_idle", None) for each in (began, fresh))
    settings = {name: name for name in (*(state.choices["parameters"] or ()), *(options.parameters or ()))}
    settings |= {name: setting for name, setting in _AS_SETTINGS.items() if name in asked}
    for name, setting in settings.items():
        if setting != "n_jobs":
            yield (
                name,
                began.template.factory.settings.get(setting),
                fresh.template.factory.settings.get(setting),
            )


def _meaning(name: str, value: Any, options: Options) -> Any:
    """A value with no meaning stands for itself."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        return _MEANINGS[name](value, options)
    return value


def _columns(value: Any, names: list[str]) -> Any:
    if isinstance(value, Mapping):
        return {_columns(name, names): weight for name, weight in value.items() if weight != 1} or None
    if isinstance(value, list | tuple):
        return sorted({_columns(name, names) for name in value}) or None
    return value and find_column(str(value), names, "The input")


def _time_columns(value: Any, names: list[str]) -> Any:
    return _columns([name for name in time_columns(value, names) if name], names)


def _kind_of_input(options: Options) -> str:
    if is_kafka(options.inputs[0]):
        return f"topic {Path(options.inputs[0]).name}"
    return "a pipe" if options.is_live and not options.follow else "files"

"""Fit a model's settings and a table's columns to each other."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from driftnest.api.algorithms import DEFAULT_ALGORITHM, TEXT_ALGORITHM, estimator_class
from driftnest.api.options import Frame, Options
from driftnest.api.periods import input_columns, plan_periods
from driftnest.errors import InputError
from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.keyed.estimator import KeyedClusterer
from driftnest.model.learners import Model, learner_for
from driftnest.model.parameters import checked_parameters
from driftnest.pipeline.periods.plan import NOTHING, Plan
from driftnest.pipeline.timeline import check_direction
from driftnest.table.cells.durations import seconds_of
from driftnest.table.cells.stamps import find_stamp_spelling
from driftnest.table.cells.times import (
    NUMBER,
    SPREADSHEET,
    are_spreadsheet_dates,
    checked_spelling,
    find_spelling,
    in_zone,
    parse_times,
)
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, LABEL, TEXT, TIME, TIME_OF_DAY, Column, find_column, folded
from driftnest.table.encoding import Encoding, Wishes
from driftnest.table.parsing import cells_of, time_cells

PERIODS = "periods"  # In the metadata of a model.
# At its usual size, AutoStream would take over 2 GB for 10,000 keys.
_KEYED_AUTOSTREAM = {"max_micro_clusters": 200, "window_size": 500}


def make_estimator(algorithm: str, parameters: Mapping[str, Any]) -> StreamClusterer:
    estimator = estimator_class(algorithm)
    known = [field.name for field in dataclasses.fields(estimator)]
    for name in parameters:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(sorted(known))}."
            raise InputError(f"{estimator.__name__} has no parameter {name!r}. {hint}")
    model: StreamClusterer = estimator(**parameters)
    checked_parameters(model)
    return model


def default_algorithm(options: Options) -> str:
    parameters = options.parameters or {}
    names = ((options.algorithm or "").lower(), (options.format or "").lower())
    is_text = (
        options.text
        or options.encoder
        or "encoder" in parameters
        or {"topics", "topicstream", "lines"} & {*names}
    )
    return TEXT_ALGORITHM if is_text else DEFAULT_ALGORITHM


def ready_encoder(options: Options, template: Any) -> None:
    """Naming the encoder is what allows a saved model to fetch it."""
    if options.encoder is None:
        return
    wanted = "function" if callable(options.encoder) else options.encoder
    own = template.factory.settings.get("encoder")
    if wanted != own:
        raise InputError(f"The loaded model's encoder is {own!r}, and it cannot change.")
    template.set_params(encoder=options.encoder).fetch_encoder()


def time_columns(given: str | None, names: list[str]) -> tuple[str | None, str | None]:
    """Return the column with the date, and any with the time of day."""
    if not given or folded(given) in map(folded, names):
        return given, None
    date, _, hours = given.partition(",")
    return date.strip(), hours.strip() or None


def plan_model(
    options: Options, sample: Chunk, loaded: Model | None, all_chunks: Iterable[Chunk]
) -> tuple[Model, Encoding, Plan | None]:
    saved = loaded.metadata_.get(PERIODS) if loaded is not None and learner_for(loaded).stream else None
    if saved:
        options = _with_saved_periods(options, saved)
    if loaded is not None and not options.timezone:
        options = dataclasses.replace(options, timezone=learner_for(loaded).template.timezone)
    roles = _roles(options, sample)
    if options.frame:
        roles = _index_roles(options, options.frame, roles, loaded) | roles
    plan = None
    if options.sums_up:
        inputs = _with_spelling(input_columns(options, sample, roles), options, sample, roles)
        if not inputs.with_role(TIME):
            raise InputError("--every and --pivot need --time.")
        plan, encoding = plan_periods(options, sample, inputs, all_chunks, saved)
        if loaded is not None:
            names = [column.name for column in encoding.columns if column.is_feature or column.name in roles]
            summed = Chunk(pa.table(dict.fromkeys(names, pa.nulls(0))), "The summed input", 0)
            features = _encoding_of(loaded, summed, dict(roles), options).features
            encoding = Encoding([*features, *(each for each in encoding.columns if not each.is_feature)])
    else:
        encoding = _with_spelling(_plan_columns(options, sample, loaded, roles), options, sample, roles)
        if options.learn or options.raises_alerts:
            check_direction(sample, encoding)
    return (new_model(options, encoding) if loaded is None else loaded), encoding, plan


def late_sensor_model(template: Any) -> StreamClusterer:
    of_alerts = {"alerts": True, "sensitivity": template.sensitivity, "timezone": template.timezone}
    return make_estimator(DEFAULT_ALGORITHM, _KEYED_AUTOSTREAM | of_alerts | {"scale": "auto"})


def period_choices(plan: Plan) -> dict[str, Any]:
    """Return what a saved model needs to sum up another input in the same way."""
    column = plan.encoding.with_role(TIME)
    assert column
    time = ",".join(filter(None, (column.name, column.partner)))
    sums = [list(each) for each in plan.sums if each.how != NOTHING]
    every = plan.every and (f"{plan.every / plan.second:f}s" if plan.second > 1 else plan.every)
    return {
        "every": every or None,
        "pivot": list(plan.pivot),
        "time": time,
        "sums": sums,
        "counts_rows": plan.counts_rows,
        "timezone": plan.timezone,
        "series": list(plan.series),
    }


def _with_saved_periods(options: Options, saved: dict[str, Any]) -> Options:
    if options.every is not None and seconds_of(options.every) != seconds_of(saved["every"]):
        raise InputError(f"The loaded model was made with --every {saved['every']}, and must be used so.")
    every = saved["every"] if options.every is None else options.every
    return dataclasses.replace(
        options, every=every, pivot=options.pivot or saved["pivot"], time=options.time or saved["time"]
    )


def _roles(options: Options, sample: Chunk) -> dict[str, str]:
    roles: dict[str, str] = {}
    date, hours = time_columns(options.time, sample.table.column_names)
    if date == TEXT and TEXT not in map(folded, sample.table.column_names):
        date = options.text or date
    for name, role in ((options.label, LABEL), (date, TIME), (hours, TIME_OF_DAY), (options.key, KEY)):
        if (
            name
            and roles.setdefault(found := find_column(name, sample.table.column_names, sample.source), role)
            != role
        ):
            raise InputError(f"{found!r} cannot be both {roles[found]} and {role}.")
    return roles


def _index_roles(
    options: Options, frame: Frame, roles: dict[str, str], loaded: Model | None
) -> dict[str, str]:
    """An index of dates is the time, and one of integers is no feature, unless an option says otherwise."""
    named = {*options.features, *options.ignore, *options.categories, *options.rate, *options.pivot}
    named |= {*options.log, *(options.weights or ())}
    named = set(map(folded, named))
    found = {}
    if loaded is None:
        found = {name: "an id" for name in frame.ids if folded(name) not in named}
    stream = None if loaded is None else learner_for(loaded).stream
    takes_time = TIME not in roles.values() and (stream is None or stream.clock.timed)
    if frame.time and takes_time and folded(frame.time) not in named:
        found[frame.time] = TIME
    return found


def _plan_columns(options: Options, sample: Chunk, loaded: Model | None, roles: dict[str, str]) -> Encoding:
    if loaded is None and default_algorithm(options) == TEXT_ALGORITHM:
        encoding = Encoding.plan_text(sample, options.text, roles)
    elif loaded is None:
        encoding = Encoding.plan(sample, Wishes.of(options), roles)
        if sample.is_sparse:
            encoding.plan_absences(sample)
        encoding.adjust(options.weights or {}, options.log, sample.source)
    else:
        encoding = _encoding_of(loaded, sample, roles, options)
    if options.fill_missing is not None:
        encoding.plan_filling(options.fill_missing, sample)
    return encoding


def _with_spelling(encoding: Encoding, options: Options, sample: Chunk, roles: dict[str, str]) -> Encoding:
    time = encoding.with_role(TIME)
    if time:
        time.partner = next((name for name, role in roles.items() if role == TIME_OF_DAY), time.partner)
        given = options.time_format or sample.time_formats.get(time.name)
        where = f"{sample.source}, column {time.name!r}"
        spelling = checked_spelling(given) if given else _spelling(sample, time, where)
        time.spelling = in_zone(spelling, options.timezone)
    return encoding


def _spelling(sample: Chunk, time: Column, where: str) -> str:
    try:
        if time.is_in_text:
            return find_stamp_spelling(cells_of(sample.table, time.name, sample.source), where)
        cells = time_cells(sample, time)
        spelling = find_spelling(cells, where)
        if spelling == NUMBER and time.spelling != NUMBER:  # A loaded model goes on as it began.
            numbers = parse_times(cells, NUMBER, sample.decimal)
            return SPREADSHEET if are_spreadsheet_dates(numbers, time.name) else NUMBER
        return spelling
    except InputError:
        if not time.spelling:
            raise
        return time.spelling  # The loaded model's.


def new_model(options: Options, encoding: Encoding) -> Model:
    """Raw columns differ in unit, so they are scaled. Raw rows repeat, so two of them are no cluster."""
    algorithm = options.algorithm or default_algorithm(options)
    if encoding.with_role(TEXT) and estimator_class(algorithm).__name__ != "TopicStream":
        raise InputError(f"Text is clustered by the algorithm topics, not by {algorithm}.")
    is_keyed_default = (
        options.key and not options.fleet and estimator_class(algorithm).__name__ == "AutoStream"
    )
    settings = (
        encoding.model_parameters()
        | ({} if options.encoder is None else {"encoder": options.encoder})
        | (_KEYED_AUTOSTREAM if is_keyed_default else {})
        | dict(options.parameters or {})
    )
    for name, value in (("metric", options.metric), ("random_state", options.seed), ("scale", options.scale)):
        if value is not None:
            settings[name] = None if value == "none" else value
    if options.rhythm is not None:
        if estimator_class(algorithm).__name__ != "AutoStream":
            raise InputError(f"--rhythm is for the algorithm {DEFAULT_ALGORITHM}, not for {algorithm}.")
        settings["rhythm"] = options.rhythm
    # A radius is a share of the range, whatever else the default does to a column.
    has_radius = any(settings.get(name, "auto") != "auto" for name in ("epsilon", "dbscan_epsilon"))
    if estimator_class(algorithm).__name__ == "ACSC" and not has_radius:
        size = settings.get("window_size", 1000)  # If it is no number, the estimator says so.
        settings.setdefault("min_cluster_size", max(size // 100, 2) if isinstance(size, int) else 2)
    if settings.get("metric", "euclidean") == "euclidean" and not encoding.with_role(TEXT):
        settings.setdefault("scale", "range" if has_radius else "auto")
    if settings.get("metric") == "haversine" and encoding.width != 2:
        raise InputError("haversine needs two features. Name them with --features LATITUDE,LONGITUDE.")
    model = make_estimator(algorithm, settings)
    if not options.key:
        return model
    return (FleetClusterer if options.fleet else KeyedClusterer)(model, max_idle=options.max_idle)


def _encoding_of(model: Model, sample: Chunk, roles: dict[str, str], options: Options) -> Encoding:
    """Return the features that a loaded model was made with, and this input's other columns."""
    learner = learner_for(model)
    is_keyed = learner.has_keys
    stream = learner.stream
    learns = options.learn
    if stream is None:
        raise InputError("The loaded model has seen no rows. Give its settings with --set.")
    if "encoder" in learner.template.factory.settings:
        columns = Encoding.from_plain(model.metadata_.get("columns", []))
        text = options.text or next((column.name for column in columns.features), None)
        saved = Encoding(
            Encoding.plan_text(sample, text, roles).features
            + [each for each in columns.columns if each.kind == TIME]
        )
    elif options.text:
        raise InputError("The loaded model was made without --text, and must be used so.")
    elif "columns" in model.metadata_:
        saved = Encoding.from_plain(model.metadata_["columns"])
    else:
        saved = Encoding.plan(sample, Wishes(stream.names or ()), roles)
    width = stream.window.n_features
    if saved.width != width:
        raise InputError(f"{sample.source} gives {saved.width} features, but the model takes {width}.")
    names = sample.table.column_names
    time = saved.with_role(TIME)
    # Without learning, rows need no times. But if they have them, what is usual for the hour applies.
    has_time = time is not None and folded(time.name) in map(folded, names)
    if time and (learns or has_time) and TIME not in roles.values():
        roles[find_column(time.name, names, sample.source)] = TIME
        if time.partner and not time.is_in_text:
            roles[find_column(time.partner, names, sample.source)] = TIME_OF_DAY
    if is_keyed != (KEY in roles.values()):
        raise InputError(
            f"The loaded model was made {'with' if is_keyed else 'without'} --key, and must be used so."
        )
    if options.fleet and learner.is_keyed:
        raise InputError("The loaded model was made without --fleet, and must be used so.")
    if learns:
        stream.clock.check(TIME in roles.values())
    used = {find_column(column.name, names, sample.source) for column in saved.features}
    others = [Column(name, roles.get(name, "not in the model")) for name in names if name not in used]
    if "encoder" in learner.template.factory.settings:
        others += [Column(name, TIME, partner=name) for name in used if roles.get(name) == TIME]
    for column in others:
        column.spelling = time.spelling if time and column.kind == TIME else None
    return Encoding([*saved.features, *others])

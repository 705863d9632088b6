"""Plan what --every and --pivot make of a table's columns."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from driftnest.api.options import Options
from driftnest.api.series import series_columns, series_of_sensors
from driftnest.errors import InputError, warn_now
from driftnest.kernels.arrays import Floats
from driftnest.pipeline.periods.plan import (
    ANGLE,
    DISTINCT,
    LAST,
    LAST_CELL,
    MEAN,
    N_ROWS,
    NOTHING,
    TOTAL,
    Plan,
    Sum,
)
from driftnest.pipeline.periods.survey import Survey
from driftnest.table import column_rules
from driftnest.table.cells.durations import seconds_of
from driftnest.table.cells.times import NUMBER, parse_times, show_time
from driftnest.table.chunk import Chunk, clean_names
from driftnest.table.column_rules import COUNTED_KINDS, RULES, Sampled, is_angle, is_port, is_size
from driftnest.table.columns import KEY, LABEL, TIME, TIME_OF_DAY, Column, Spellings, find_column, folded
from driftnest.table.encoding import Encoding, Wishes
from driftnest.table.parsing import parse_column, time_cells

# Seconds.
_MOST_LATE = 60.0
_LATE_WITHOUT_PERIODS = 1.0
_OF_SENSORS = [rule for rule in RULES if rule.outlasts_sums]
_NO_ROLE = "not a reading"
_OF_NUMBERS = MEAN, ANGLE, LAST, TOTAL
_LEFT_OUT_AS = {
    "vector": "a vector",
    "category": "the series",
    "number": "a reading of each series",
    "boolean": "a reading of each series",
}
_WORDS = {
    ANGLE: "the mean direction of {}",
    MEAN: "the mean of {}",
    LAST: "the last value of {}",
    LAST_CELL: "the last value of {}",
    TOTAL: "the sum of {}",
    DISTINCT: "the number of distinct values of {}",
}


def input_columns(options: Options, sample: Chunk, roles: dict[str, str]) -> Encoding:
    """Say what each of the input's columns is. With --pivot, the options name sensors instead."""
    names = sample.table.column_names
    missing = tuple(str(each).strip().lower() for each in options.missing)
    if not options.pivot:
        return Encoding.classified(sample, Wishes.of(options), roles)
    pair = [find_column(name, names, sample.source) for name in options.pivot]
    taken = set(pair) & roles.keys()
    if taken:
        raise InputError(f"{min(taken)!r} is {roles[min(taken)]}, so --pivot cannot also take it.")
    roles = roles | dict(zip(pair, ("the sensor's name", "the sensor's reading"), strict=True))
    if KEY not in roles.values():
        _warn_of_mixed_machines(sample, pair[0], [name for name in names if name not in roles])
    return Encoding([Column(name, roles.get(name, _NO_ROLE), missing=missing) for name in names])


def plan_periods(
    options: Options, sample: Chunk, inputs: Encoding, chunks: Iterable[Chunk], saved: dict[str, Any] | None
) -> tuple[Plan, Encoding]:
    """Return the plan, and the columns of the rows that it gives. ``chunks`` are what can be seen ahead."""
    second = _second(sample, inputs, options)
    every = seconds_of(options.every) or 0.0
    late = (
        min(every, _MOST_LATE) or _LATE_WITHOUT_PERIODS
        if options.max_late is None
        else seconds_of(options.max_late)
    )
    pivot = tuple(find_column(name, sample.table.column_names, sample.source) for name in options.pivot)
    has_numbers = any(column.kind in ("number", "boolean") for column in inputs.columns)
    are_flows = not pivot and (column_rules.are_flows(sample, inputs.columns) or not has_numbers)
    sums = [] if pivot else _sums_of_columns(inputs, sample, are_flows)
    plan = Plan(every * second, (late or 0.0) * second, second, pivot, sample.decimal, [], sums, are_flows)
    plan.timezone = saved["timezone"] if saved else options.timezone
    summed = {each.source for each in sums if each.how in _OF_NUMBERS}
    if saved:
        plan.sums = [Sum(*each) for each in saved["sums"]]
        plan.counts_rows = saved["counts_rows"]
        plan.series = tuple(saved.get("series", ()))
    elif not (pivot or are_flows):
        plan.series = series_columns(sample, inputs)
        plan.sums = [] if plan.series else sums
    if not plan.is_long:
        summed = {each.source for each in plan.sums if each.how in _OF_NUMBERS}
    numbers = set(map(folded, summed))
    plan.inputs = [_as_parsed(column, folded(column.name) in numbers) for column in inputs.columns]
    if pivot:
        others = [column.name for column in inputs.columns if column.kind == _NO_ROLE]
        ignored = set(map(folded, options.ignore))
        if not saved:
            plan.series = series_of_sensors(
                sample, plan, [name for name in others if folded(name) not in ignored]
            )
        options = replace(
            options, ignore=[name for name in options.ignore if Spellings(others).place_of(name) is None]
        )
    survey = Survey.of(chunks, plan)
    if options.max_late is None and not options.is_live:
        survey.wait_for_late_rows(plan)
    if plan.series:
        options = _for_each_series(options, list(survey.sensors))
    if plan.is_long:
        own = _sums_of_sensors(options, survey, has_model=bool(saved))
        known = Spellings(each.source for each in plan.sums)
        plan.sums += [each for each in own if known.place_of(each.source) is None]
    else:
        plan.sums = [
            each._replace(source=find_column(each.source, sample.table.column_names, sample.source))
            for each in plan.sums
        ]
    if not saved:
        _settle(plan, survey, inputs)
    encoding = _encoding(plan, inputs, options)
    for column in encoding.features:
        sensor = survey.get(column.name)
        if plan.is_long and sensor and not column.is_rate:
            readings = Chunk(pa.table({column.name: sensor.sample}), sample.source, 0)
            encoding.apply_rules(Sampled(column, readings), _OF_SENSORS)
    return plan, encoding


def wait_for_later_files(options: Options, plan: Plan, chunks: Iterable[Chunk]) -> None:
    """The files of a resumed run may be in another order than its first ones."""
    if options.max_late is None and not options.is_live:
        Survey.of(chunks, plan).wait_for_late_rows(plan)


def _for_each_series(options: Options, sensors: list[str]) -> Options:
    """The options name readings, and each of those has become a sensor for each series."""

    def of(names: Iterable[str]) -> list[str]:
        endings = tuple(f" {folded(name)}" for name in names)
        return [sensor for sensor in sensors if f" {folded(sensor)}".endswith(endings)]

    return replace(
        options,
        features=of(options.features),
        ignore=of(options.ignore),
        rate=of(options.rate),
        log=of(options.log),
        weights={sensor: weight for name, weight in (options.weights or {}).items() for sensor in of([name])},
    )


def _second(sample: Chunk, inputs: Encoding, options: Options) -> float:
    """Numbers count seconds, unless they are so large that they can only be a finer count from 1970."""
    time = inputs.with_role(TIME)
    assert time
    if time.spelling != NUMBER or not re.search("[a-z:]", str(options.every).lower()):
        return 1.0
    first = parse_times(time_cells(sample, time), NUMBER, sample.decimal)[:100]
    return next((ticks for ticks in (1e9, 1e6, 1e3) if (first > 1e8 * ticks).any()), 1.0)


def _as_parsed(column: Column, is_summed: bool) -> Column:
    if is_summed:
        kind = column.kind if column.kind == "boolean" else "number"
        return replace(column, kind=kind, width=1, fill=0.0, fills_with_previous=True, is_rate=False)
    return replace(column, kind="summed up") if column.is_feature else column


def _sums_of_columns(inputs: Encoding, sample: Chunk, are_flows: bool) -> list[Sum]:
    sums = []
    for column in inputs.columns:
        name = column.name
        is_code = column.kind in (*COUNTED_KINDS, "category") or is_port(column, sample)
        if are_flows and is_code:
            sums.append(Sum(f"distinct_{name}", name, DISTINCT))
        elif column.kind == "number" and are_flows and is_size(name) and not column.is_rate:
            sums.append(Sum(f"total_{name}", name, TOTAL))
        elif column.kind in ("number", "boolean"):
            how = LAST if column.is_rate else _kind_of_mean(name, parse_column(sample, column)[0])
            sums.append(Sum(name, name, how, is_switch=column.kind == "boolean"))
        elif column.kind in ("category", LABEL):
            sums.append(Sum(name, name, LAST_CELL))
    return sums


def _kind_of_mean(name: str, values: Floats) -> str:
    return ANGLE if is_angle(name, values) else MEAN


def _sums_of_sensors(options: Options, survey: Survey, has_model: bool) -> list[Sum]:
    only = {survey.find(name).name for name in options.features}
    ignored = {survey.find(name).name for name in options.ignore}
    rates = {survey.find(name).name for name in options.rate}
    sums = []
    unread = []
    for name in sorted(survey.sensors, key=lambda name: (folded(name), name)):
        sensor = survey.sensors[name]
        is_wanted = not has_model and (name in only if only else name not in ignored)
        is_read = sensor.n_readings > (0 if name in only else sensor.n_others / 10)
        if is_wanted and not is_read:
            unread.append(repr(name))
        how = LAST if sensor.is_switch or name in rates else _kind_of_mean(name, sensor.sample)
        how = how if is_wanted and is_read else NOTHING
        sums.append(Sum(name, name, how, is_switch=sensor.is_switch and sensor.is_binary))
    if unread:
        warn_now(f"{len(unread):,} sensor(s) hold no numbers, and are left out: {', '.join(unread[:10])}.")
    return sums


def _settle(plan: Plan, survey: Survey, inputs: Encoding) -> None:
    """Give each sum a name of its own, a first value and its patience."""
    taken = [column.name for column in inputs.columns if column.kind in (TIME, KEY)] + [N_ROWS]
    names = clean_names([*taken, *(each.name for each in plan.sums)], "The input")[len(taken) :]
    for place, (each, name) in enumerate(zip(plan.sums, names, strict=True)):
        plan.sums[place] = each = each._replace(name=name)
        sensor = survey.get(each.source)
        if each.is_held and sensor:
            patience = each.patience if plan.counts_rows else sensor.patience(plan.every)
            noise = sensor.noise if each.how != LAST and not each.is_switch else 0.0
            plan.sums[place] = each._replace(first=sensor.first, patience=patience, noise=noise)
            if sensor.first_time - survey.first_time > patience:
                moment = show_time(sensor.first_time, inputs.time_spelling)
                warn_now(
                    f"{name!r} first comes at {moment}. Until then its cells are empty, and its first "
                    "readings stand in."
                )


def _encoding(plan: Plan, inputs: Encoding, options: Options) -> Encoding:
    """Counts and sums span orders of magnitude, so they go on a log scale."""
    kinds = {column.name: column.kind for column in inputs.columns}
    sources = Spellings(each.source for each in plan.sums)

    def summed(name: str) -> str:
        place = sources.place_of(name)
        return name if place is None else plan.sums[place].name

    rates = set(map(summed, options.rate))
    columns = [replace(column, partner=None) for column in inputs.columns if column.kind in (TIME, KEY)]
    encoding = Encoding(
        columns, {name: found for name, found in inputs.findings.items() if found[0].outlasts_sums}
    )
    for each in plan.sums:
        other_kinds = {NOTHING: "not asked for", LAST_CELL: kinds.get(each.source, "")}
        kind = other_kinds.get(each.how, "boolean" if each.is_switch else "number")
        column = Column(each.name, kind, is_log=each.how in (TOTAL, DISTINCT), is_rate=each.name in rates)
        encoding.add(column)
        encoding.origins[each.name] = _WORDS.get(each.how, "").format(each.source)
    columns.append(Column(N_ROWS, "number" if plan.counts_rows else "a count", is_log=plan.counts_rows))
    encoding.origins[N_ROWS] = "the number of rows"
    used = {each.source for each in plan.sums} | {column.name for column in columns}
    columns += [
        Column(name, _LEFT_OUT_AS.get(kind, kind))
        for name, kind in kinds.items()
        if name not in used and kind != TIME_OF_DAY
    ]
    if not encoding.width:
        raise InputError("The input has no reading to sum up.")
    weights = {summed(name): weight for name, weight in (options.weights or {}).items()}
    encoding.adjust(weights, list(map(summed, options.log)), "The input")
    return encoding


def _warn_of_mixed_machines(sample: Chunk, sensor: str, others: list[str]) -> None:
    table = sample.table
    for name in (name for name in others if not table[name].type.num_fields):
        n_values = len(table[name].unique())
        n_pairs = len(table.group_by([sensor, name]).aggregate([]))
        if n_values < len(table) / 10 and n_pairs >= 1.5 * len(table[sensor].unique()):
            warn_now(f"Each sensor has several values of {name!r}. If those are machines, give --key {name}.")

"""Plan what --every and --pivot make of a table's columns."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from driftnest.api.options import Options, seconds_of
from driftnest.errors import InputError, warn_now
from driftnest.io.cells.times import NUMBER, parse_times, show_time
from driftnest.io.chunk import Chunk, clean_names
from driftnest.pipeline.features import column_rules
from driftnest.pipeline.features.column_rules import COUNTED_KINDS, RULES, Sampled, is_port, is_size
from driftnest.pipeline.features.columns import KEY, LABEL, TIME, TIME_OF_DAY, Column, find_column, folded
from driftnest.pipeline.features.encoding import Encoding, Wishes
from driftnest.pipeline.features.parsing import time_cells
from driftnest.pipeline.periods.plan import DISTINCT, LAST, LAST_CELL, MEAN, N_ROWS, NOTHING, TOTAL, Plan, Sum
from driftnest.pipeline.periods.survey import Survey

_MOST_LATE, _LATE_WITHOUT_PERIODS = 60.0, 1.0  # Seconds.
_OF_SENSORS = [rule for rule in RULES if rule.outlasts_sums]
_WORDS = {
    MEAN: "the mean of {}",
    LAST: "the last value of {}",
    LAST_CELL: "the last value of {}",
    TOTAL: "the sum of {}",
    DISTINCT: "the number of distinct values of {}",
}


def input_columns(options: Options, sample: Chunk, roles: dict[str, str]) -> Encoding:
    """Say what each of the input's columns is. With --pivot, the options name sensors instead."""
    names, missing = sample.table.column_names, tuple(str(each).strip().lower() for each in options.missing)
    if not options.pivot:
        return Encoding.classified(sample, Wishes.of(options), roles)
    pair = [find_column(name, names, sample.source) for name in options.pivot]
    if taken := set(pair) & roles.keys():
        raise InputError(f"{min(taken)!r} is {roles[min(taken)]}, so --pivot cannot also take it.")
    roles = roles | dict(zip(pair, ("the sensor's name", "the sensor's reading"), strict=True))
    if KEY not in roles.values():
        _warn_of_mixed_machines(sample, pair[0], [name for name in names if name not in roles])
    return Encoding([Column(name, roles.get(name, "not a reading"), missing=missing) for name in names])


def plan_periods(
    options: Options, sample: Chunk, inputs: Encoding, chunks: Iterable[Chunk], saved: dict[str, Any] | None
) -> tuple[Plan, Encoding]:
    """Return the plan, and the columns of the rows that it gives. ``chunks`` are what can be seen ahead."""
    second, every = _second(sample, inputs, options), seconds_of(options.every) or 0.0
    late = (
        min(every, _MOST_LATE) or _LATE_WITHOUT_PERIODS
        if options.max_late is None
        else seconds_of(options.max_late)
    )
    pivot = tuple(find_column(name, sample.table.column_names, sample.source) for name in options.pivot)
    has_numbers = any(column.kind in ("number", "boolean") for column in inputs.columns)
    are_flows = not pivot and (column_rules.are_flows(sample, inputs.columns) or not has_numbers)
    sums = [] if pivot else _sums_of_columns(inputs, are_flows)
    plan = Plan(every * second, (late or 0.0) * second, second, pivot, sample.decimal, [], sums, are_flows)
    plan.timezone = saved["timezone"] if saved else options.timezone
    if saved:
        plan.sums, plan.counts_rows = [Sum(*each) for each in saved["sums"]], saved["counts_rows"]
    numbers = {folded(each.source) for each in plan.sums if each.how in (MEAN, LAST, TOTAL) and not pivot}
    plan.inputs = [_as_parsed(column, folded(column.name) in numbers) for column in inputs.columns]
    survey = Survey.of(chunks, plan)
    if options.max_late is None and not options.is_live:
        survey.check_order()
        plan.max_late = max(plan.max_late, survey.disorder + plan.every)
    if pivot:
        own = _sums_of_sensors(options, survey, plan, has_model=bool(saved))
        known = {folded(each.source) for each in plan.sums}
        plan.sums += [each for each in own if folded(each.source) not in known]
    else:
        plan.sums = [
            each._replace(source=find_column(each.source, sample.table.column_names, sample.source))
            for each in plan.sums
        ]
    if not saved:
        _settle(plan, survey, inputs)
    encoding = _encoding(plan, inputs, options)
    for column in encoding.features if pivot else ():
        if not column.is_rate and (sensor := survey.sensors.get(folded(column.name))):
            readings = Chunk(pa.table({column.name: sensor.sample}), sample.source, 0)
            encoding.apply_rules(Sampled(column, readings), _OF_SENSORS)
    return plan, encoding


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


def _sums_of_columns(inputs: Encoding, are_flows: bool) -> list[Sum]:
    sums = []
    for column in inputs.columns:
        name = column.name
        if are_flows and (column.kind in COUNTED_KINDS or column.kind == "category" or is_port(column)):
            sums.append(Sum(f"distinct_{name}", name, DISTINCT))
        elif column.kind == "number" and are_flows and is_size(name) and not column.is_rate:
            sums.append(Sum(f"total_{name}", name, TOTAL))
        elif column.kind in ("number", "boolean"):
            sums.append(Sum(name, name, LAST if column.is_rate else MEAN, is_switch=column.kind == "boolean"))
        elif column.kind in ("category", LABEL):
            sums.append(Sum(name, name, LAST_CELL))
    return sums


def _sums_of_sensors(options: Options, survey: Survey, plan: Plan, has_model: bool) -> list[Sum]:
    only, ignored, rates = (survey.find(names) for names in (options.features, options.ignore, options.rate))
    sums, unread = [], []
    for key, sensor in sorted(survey.sensors.items()):
        is_wanted = not has_model and (key in only if only else key not in ignored)
        is_read = sensor.n_readings > (0 if key in only else sensor.n_others / 10)
        unread += [repr(sensor.name)] * (is_wanted and not is_read)
        how = LAST if sensor.is_switch or key in rates else MEAN
        how = how if is_wanted and is_read else NOTHING
        sums.append(Sum(sensor.name, sensor.name, how, is_switch=sensor.is_switch and sensor.is_binary))
    if unread:
        warn_now(f"{len(unread):,} sensor(s) hold no numbers, and are left out: {', '.join(unread[:10])}.")
    return sums


def _settle(plan: Plan, survey: Survey, inputs: Encoding) -> None:
    """Give each sum a name of its own, a first value and its patience."""
    taken = [column.name for column in inputs.columns if column.kind in (TIME, KEY)] + [N_ROWS]
    names = clean_names([*taken, *(each.name for each in plan.sums)], "The input")[len(taken) :]
    for place, (each, name) in enumerate(zip(plan.sums, names, strict=True)):
        plan.sums[place] = each = each._replace(name=name)
        if each.is_held and (sensor := survey.sensors.get(folded(each.source))):
            patience = each.patience if plan.counts_rows else sensor.patience(plan.every)
            noise = sensor.noise if each.how == MEAN and not each.is_switch else 0.0
            plan.sums[place] = each._replace(first=sensor.first, patience=patience, noise=noise)
            if sensor.first_time - survey.first_time > patience:
                moment = show_time(sensor.first_time, inputs.time_spelling)
                warn_now(
                    f"{name!r} first comes at {moment}. Until then its cells are empty, and its first "
                    "readings stand in."
                )


def _encoding(plan: Plan, inputs: Encoding, options: Options) -> Encoding:
    """Counts and sums span orders of magnitude, so they go on a log scale."""
    kinds, rates = {column.name: column.kind for column in inputs.columns}, set(map(folded, options.rate))
    columns = [replace(column, partner=None) for column in inputs.columns if column.kind in (TIME, KEY)]
    encoding = Encoding(
        columns, {name: found for name, found in inputs.findings.items() if found[0].outlasts_sums}
    )
    for each in plan.sums:
        other_kinds = {NOTHING: "not asked for", LAST_CELL: kinds.get(each.source, "")}
        kind = other_kinds.get(each.how, "boolean" if each.is_switch else "number")
        column = Column(
            each.name, kind, is_log=each.how in (TOTAL, DISTINCT), is_rate=folded(each.source) in rates
        )
        encoding.add(column)
        encoding.origins[each.name] = _WORDS.get(each.how, "").format(each.source)
    columns.append(Column(N_ROWS, "number" if plan.counts_rows else "a count", is_log=plan.counts_rows))
    encoding.origins[N_ROWS] = "the number of rows"
    used = {each.source for each in plan.sums} | {column.name for column in columns}
    columns += [
        Column(name, "a vector" if kind == "vector" else kind)
        for name, kind in kinds.items()
        if name not in used and kind != TIME_OF_DAY
    ]
    if not encoding.width:
        raise InputError("The input has no reading to sum up.")
    names = {folded(each.source): each.name for each in plan.sums}
    weights = {names.get(folded(name), name): weight for name, weight in (options.weights or {}).items()}
    encoding.adjust(weights, [names.get(folded(name), name) for name in options.log], "The input")
    return encoding


def _warn_of_mixed_machines(sample: Chunk, sensor: str, others: list[str]) -> None:
    table = sample.table
    for name in (name for name in others if not table[name].type.num_fields):
        n_values, n_pairs = len(table[name].unique()), len(table.group_by([sensor, name]).aggregate([]))
        if n_values < len(table) / 10 and n_pairs >= 1.5 * len(table[sensor].unique()):
            warn_now(f"Each sensor has several values of {name!r}. If those are machines, give --key {name}.")

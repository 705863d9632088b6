"""Tell what each sensitivity would have raised on a history. `driftnest backtest` is this function."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from driftnest.api.assembly import Assembly
from driftnest.api.checks import check_options
from driftnest.api.histories import Histories
from driftnest.api.options import DELIVERS, KEEPS_RUNNING, Options, PathLike, names_of
from driftnest.api.overwriting import refuse_overwriting
from driftnest.errors import InputError
from driftnest.io.kafka.client import is_kafka
from driftnest.io.text import display_name
from driftnest.model.parameters import SENSITIVITY
from driftnest.pipeline.backtest.axis import Axis
from driftnest.pipeline.backtest.choice import choose
from driftnest.pipeline.backtest.coverage import Coverage
from driftnest.pipeline.backtest.findings import page_record, table_row
from driftnest.pipeline.backtest.incident_table import read_incidents
from driftnest.pipeline.backtest.replay import replay
from driftnest.pipeline.backtest.tally import Tally
from driftnest.pipeline.backtest.wording import Account, account_of
from driftnest.pipeline.batch import Delivery
from driftnest.pipeline.runner import Runner
from driftnest.report.backtest import write_backtest
from driftnest.table import flat
from driftnest.table.cells.durations import seconds_of
from driftnest.table.columns import KEY, TIME
from driftnest.table.encoding import Encoding
from driftnest.table.frames import is_frame

SENSITIVITIES = 0.1, 0.25, 0.5, 1.0, 2.0, 4.0


@dataclass(frozen=True)
class BacktestResult:
    """What each sensitivity would have raised.

    Attributes
    ----------
    table : A record for each sensitivity, as `--json` prints them.
    sensitivity : The one to use.
    rule : Why it was chosen, in words.
    incidents : A record for each incident at that sensitivity, with its first page and its highest score.
    pages : A record for each of that sensitivity's first 2,000 pages.
    notes : What the backtest assumed about its input.
    is_complete : False if it was stopped before the end of the input.
    """

    table: list[dict[str, Any]] = field(repr=False)
    sensitivity: float
    rule: str
    incidents: list[dict[str, Any]] = field(repr=False)
    pages: list[dict[str, Any]] = field(repr=False)
    notes: tuple[str, ...]
    is_complete: bool
    _account: Account = field(repr=False)
    _encoding: Encoding = field(repr=False)

    def to_frame(self, what: str = "table") -> Any:
        """Return the "table", the "incidents" or the "pages" as a flat pandas data frame."""
        if what not in ("table", "incidents", "pages"):
            raise InputError(f"A backtest has a table, incidents and pages; got {what!r}.")
        frame = flat.imported_pandas().json_normalize(getattr(self, what), sep="_")
        return frame.drop(columns=["details", "page"], errors="ignore")

    @property
    def details(self) -> tuple[Account, Encoding]:
        """:meta private:"""
        return self._account, self._encoding


class _BacktestOptions(Options):
    @property
    def raises_alerts(self) -> bool:
        return True


def backtest(
    input: PathLike | Sequence[PathLike] | Any,
    incidents: PathLike | Any = None,
    *,
    sensitivity: float | Sequence[float] | None = None,
    tolerance: Any = None,
    report: PathLike | None = None,
    progress: Callable[[int, int | None], None] | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> BacktestResult:
    """Tell what `run` would have paged at each sensitivity, and which incidents that would have caught.

    The input is one or more paths, or a data frame. ``incidents`` is a path, a data frame, or a list of
    mappings or of tuples ``(start, end, key)``, in which only the start is needed. ``sensitivity`` holds the
    values to try beside 1. ``options`` are the arguments of `run` that shape alerts. Nobody is paged, and
    only the report is written.
    """
    sensitivities = _sensitivities(sensitivity)
    with ExitStack() as stack:
        histories = Histories(stack)
        source = histories.of_frame(input) if is_frame(input) else {"inputs": _paths(input)}
        try:
            given = _BacktestOptions(
                **source,
                **_known(options),
                report=os.fspath(report) if report else None,
                progress=progress,
                stop=stop or threading.Event(),
            )
            _check(given, incidents)
            assembly = Assembly(histories.without_pipes(replace(given, report=None)), stack)
            runners, deliveries = assembly.build_for_each(sensitivities)
            tallies = _replayed(assembly, runners, deliveries, incidents, tolerance)
        except InputError as error:
            message = histories.reworded(str(error))
            if message == str(error):
                raise
            raise InputError(message) from None
    table = [table_row(tally) for tally in tallies]
    row, rule = choose(table)
    row["recommended"] = True
    chosen = table.index(row)
    account = account_of(table, tallies, chosen, rule)
    if given.report:
        write_backtest(Path(given.report), _title(given), account, tallies, chosen)
    tally = tallies[chosen]
    pages = [
        page_record(page, tally.coverage.axis) | {"false": page.is_false if row["details"] else None}
        for page in tally.pages
    ]
    return BacktestResult(
        table,
        row["sensitivity"],
        rule,
        row["details"],
        pages,
        tuple(map(histories.reworded, assembly.notes)),
        not given.stop.is_set(),
        account,
        runners[0].labeler.encoding,
    )


def _replayed(
    assembly: Assembly, runners: list[Runner], deliveries: Iterator[Delivery], incidents: Any, tolerance: Any
) -> list[Tally]:
    """The first good rows say how the incidents are to be read."""
    runner = runners[0]
    encoding = runner.periods.plan.encoding if runner.periods else runner.labeler.encoding
    key = encoding.with_role(KEY)
    typed = [] if incidents is None else read_incidents(incidents, key.name if key else None)
    if incidents is not None and not typed:
        assembly.notes["The record of incidents is empty."] = None
    if not key and any(each.key for each in typed):
        assembly.notes["The incidents have keys, but without --key any page catches them."] = None
    first = []
    times = None
    for delivery in deliveries:
        first.append(delivery)
        if delivery.batch:
            times = delivery.batch.times
            break
    period = runner.periods.plan.every if runner.periods else 0.0
    axis = Axis.of(encoding.with_role(TIME), times, runner.labeler.learner.template.timezone, period)
    coverage = Coverage(typed, axis, _tolerance(tolerance, axis), bool(key))
    tallies = replay(runners, itertools.chain(first, deliveries), coverage)
    runner.outputs.judge_skipping(coverage.n_rows, is_finished=True)
    if not math.isfinite(coverage.first):
        raise InputError("The input has no rows.")
    if runner.outputs.totals.n_skipped:
        assembly.notes[f"Bad rows skipped: {runner.outputs.totals.n_skipped:,}."] = None
    return tallies


def _sensitivities(given: Any) -> list[float]:
    if given is None:
        return list(SENSITIVITIES)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for value in values:
        if not SENSITIVITY.accepts(value):
            raise InputError(f"Each sensitivity must be a number from 0.1 to 10; got {value!r}.")
    return sorted({1.0, *map(float, values)})


def _tolerance(given: Any, axis: Axis) -> float:
    length = 0.0 if given is None else seconds_of(given)
    if length is None or not 0 <= length < math.inf:
        raise InputError(f"--tolerance must be a time such as 30min, or a number of rows; got {given!r}.")
    if length and not axis.column and not str(given).strip()[-1].isdigit():
        raise InputError("Without --time, --tolerance must be a number of rows.")
    return length * (axis.second or 1.0)


def _paths(input: Any) -> list[str]:
    paths = [input] if isinstance(input, str | os.PathLike) else list(input)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("The input must be one or more paths, or a data frame.")
    return [os.fspath(path) for path in paths]


def _known(options: dict[str, Any]) -> dict[str, Any]:
    for name in options:
        declared = Options.__dataclass_fields__.get(name)
        if declared is None or "help" not in declared.metadata:
            raise TypeError(f"backtest() got an unexpected keyword argument {name!r}")
    return options | {"alerts": ()} if isinstance(options.get("alerts"), bool) else options


def _check(options: Options, incidents: Any) -> None:
    for reason in DELIVERS, KEEPS_RUNNING:
        for name in names_of(reason):
            if options.asks_for(name):
                prefix = "--no-" if getattr(options, name) is False else "--"
                raise InputError(f"Leave out {prefix}{name.replace('_', '-')}: {reason}.")
    if any(map(is_kafka, options.inputs)):
        raise InputError("A backtest needs a history that ends. Save the topic's rows, or pipe them in.")
    if "sensitivity" in (options.parameters or ()):
        raise InputError("Give the values to try with --sensitivity, and not as a parameter.")
    check_options(options)
    if isinstance(incidents, str | os.PathLike):
        refuse_overwriting([os.fspath(incidents)], [options.report])


def _title(options: Options) -> str:
    first = "a data frame" if options.frame else Path(display_name(options.inputs[0])).name
    return first if len(options.inputs) == 1 else f"{first} and {len(options.inputs) - 1:,} more"

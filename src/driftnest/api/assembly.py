"""Build the parts of a run from its options, afresh or from a checkpoint."""

import copy
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from driftnest.api.algorithms import load, read_saved
from driftnest.api.checks import check_options
from driftnest.api.frames import in_python
from driftnest.api.inputs import Input
from driftnest.api.models import PERIODS, late_sensor_model, period_choices, plan_model, ready_encoder
from driftnest.api.options import Options
from driftnest.api.periods import wait_for_later_files
from driftnest.api.resuming import first_choices, resumed
from driftnest.api.sinks import open_sinks
from driftnest.errors import InputError, warn
from driftnest.io.delivery.outbox import Outbox
from driftnest.io.kafka.sink import KafkaSink
from driftnest.io.outputs.sink import Sink
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import count_rows, format_of
from driftnest.model.learner import Learner
from driftnest.model.learners import Model, learner_for
from driftnest.pipeline.batch import Delivery
from driftnest.pipeline.checkpoint import FILE_NAME, Checkpoint, CheckpointFolder
from driftnest.pipeline.intake import Intake
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.alerts import Alerter, Listener
from driftnest.pipeline.outputs.examples import TypicalRows
from driftnest.pipeline.outputs.journal import JOURNAL, Journal
from driftnest.pipeline.outputs.late_hints import SecondSensor
from driftnest.pipeline.outputs.names import NamesFile
from driftnest.pipeline.outputs.provisional import ProvisionalPages
from driftnest.pipeline.outputs.writing import ALERTS, ROWS, Outputs, our_columns
from driftnest.pipeline.pacing import gathered, read_ahead
from driftnest.pipeline.passthrough import numeric_columns
from driftnest.pipeline.periods.periods import OpenPeriods, Periods
from driftnest.pipeline.periods.summing import HeldReadings
from driftnest.pipeline.runner import Runner
from driftnest.pipeline.totals import Totals
from driftnest.report.recorder import REPORT, Recorder
from driftnest.table.cells.stamps import are_stamped
from driftnest.table.chunk import Chunk
from driftnest.table.columns import LABEL, TEXT, TIME
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import cells_of

_FEW_ROWS = 20
_STEPS_IN_A_FILE = 10
_ENCODED_BYTES = 30_000  # A sentence encoder takes about a second for these, and a run can stop after each.


class Assembly:
    """``stack`` releases what a run holds, however it ends."""

    def __init__(self, options: Options, stack: ExitStack) -> None:
        check_options(options)
        self.options = options
        self.stack = stack
        self.notes = dict[str, None]()
        # Reading, monitoring and writing each get a thread, unless rows must go out as they come.
        self.overlaps_stages = options.jobs != 1 and not options.is_live
        self.folder = None
        self.reading = ""
        self.encoding: Encoding | None = None  # With its findings, if this run planned it.
        if options.checkpoint and not (options.dry_run and not Path(options.checkpoint).exists()):
            self.folder = stack.enter_context(
                CheckpointFolder(Path(options.checkpoint), options.checkpoint_every).locked()
            )

    def build(self) -> tuple[Runner, Iterator[Delivery]] | None:
        """Return None if a live input was stopped before its first row."""
        state = self._last_checkpoint()
        options = self.options = resumed(self.options, state) if state else self.options
        loaded = load(options.load_model) if options.load_model and not state else None
        sinks = open_sinks(options, self.folder, state.outputs if state else {}, self.stack)
        n_input_rows = count_rows(options.inputs, ReadOptions(options.format))
        metrics = self._metrics(n_input_rows, sinks)
        source = Input(options, self.folder, self.stack)
        if state is None:
            sample = source.sample()
            if sample is None and options.stop.is_set():
                return None
            state = self._first_state(sample, loaded, source)
        elif state.periods:
            wait_for_later_files(options, state.periods.plan, source.unread(state))
        runner = self._runner(state, sinks, source, n_input_rows, metrics)
        return runner, self._deliveries_for(runner, source)

    def build_for_each(self, sensitivities: Sequence[float]) -> tuple[list[Runner], Iterator[Delivery]]:
        """Return a runner with no sinks for each sensitivity, and the one input that all of them take."""
        options = self.options
        loaded = load(options.load_model) if options.load_model else None
        n_input_rows = count_rows(options.inputs, ReadOptions(options.format))
        source = Input(options, None, self.stack)
        first = self._first_state(source.sample(), loaded, source)
        runners = []
        for sensitivity in sensitivities:
            state = copy.deepcopy(first)
            learner_for(state.model).template.sensitivity = sensitivity
            runners.append(self._runner(state, {}, source, n_input_rows, None))
        return runners, self._deliveries_for(runners[0], source)

    def _deliveries_for(self, runner: Runner, source: Input) -> Iterator[Delivery]:
        if runner.periods:
            return self._deliveries(source, runner.state, runner.periods.plan.encoding, None)
        return self._deliveries(source, runner.state, runner.labeler.encoding, runner.outputs.sinks.get(ROWS))

    def _runner(
        self, state: Checkpoint, sinks: dict[str, Sink], source: Input, n_input_rows: int | None, metrics: Any
    ) -> Runner:
        options = self.options
        encoding = Encoding.from_plain(state.columns)
        learner = learner_for(state.model)
        learner.overlaps_stages = self.overlaps_stages
        if options.jobs and hasattr(learner.model, "n_jobs"):
            learner.model.n_jobs = options.jobs
        ready_encoder(options, learner.template)
        outputs = self._outputs(sinks, state, encoding)
        observers = self._model_observers(learner, encoding, outputs, state)
        if metrics:
            observers["prometheus"], metrics.journal = metrics, observers[JOURNAL]
        labeler = Labeler(
            learner, encoding, options.mode, state.waiting, options.is_live and bool(options.alerts)
        )
        labeler.needs_alert_scores = options.alert_score
        is_to_topic = isinstance(sinks.get(ROWS), KafkaSink)
        periods = Periods(state.periods, encoding, options.is_live, is_to_topic) if state.periods else None
        if periods and learner.template.alerts:
            periods.late_template = late_sensor_model(learner.template)
        labeler.choices = {PERIODS: period_choices(periods.plan)} if periods else {}
        for name, observer in observers.items():
            observer.begin(state.totals, state.observers.get(name))

        def save_model() -> None:
            if options.save_model and learner.has_learned:
                labeler.described_model().save(options.save_model)

        return Runner(
            labeler=labeler,
            periods=periods,
            outputs=outputs,
            observers=observers,
            state=state,
            folder=self.folder,
            save_model=save_model,
            progress=lambda n_rows: options.progress(n_rows, n_input_rows) if options.progress else None,
            show_progress=source.show_progress,
            stop=options.stop,
            is_live=options.is_live,
        )

    def _last_checkpoint(self) -> Checkpoint | None:
        if not self.folder or not (self.folder.path / FILE_NAME).exists():
            return None
        state = read_saved(self.folder.path)
        if not isinstance(state, Checkpoint):
            raise InputError(f"{self.folder.path / FILE_NAME} is a model, not a checkpoint.")
        self.notes[f"Resumed after row {state.position.n_rows:,}."] = None
        return state

    def _first_state(self, sample: Chunk | None, loaded: Model | None, source: Input) -> Checkpoint:
        if sample is None:
            raise InputError("The input has no rows.")
        model, encoding, plan = plan_model(self.options, sample, loaded, source.look_ahead())
        kind = sample.reading or format_of(sample.source, ReadOptions(self.options.format))
        self.encoding = encoding
        self.reading = f"{sample.source} is read as {kind or 'JSON'}."
        self.notes |= dict.fromkeys([*sample.notes, *encoding.said(leaves_out=True)])
        text = encoding.with_role(TEXT)
        if (
            text
            and not (loaded or encoding.with_role(TIME))
            and are_stamped(cells_of(sample.table, text.name, ""))
        ):
            self.notes[
                "The lines begin with dates. To give alerts dates, and to judge rates, add --time text."
            ] = None
        if sample.is_sparse and self.options.fill_missing is None and not (loaded or plan):
            holds = any(column.fills_with_previous for column in encoding.features)
            absent = "reading holds its last value" if holds else "number counts as 0"
            self.notes[f"The rows have different fields, and an absent {absent}."] = None
        for hint in encoding.said(leaves_out=False):
            warn(in_python(hint, self.options.frame.columns) if self.options.frame else hint)
        if len(sample.table) == 1 and sample.objects is not None and not (loaded or self.options.is_live):
            warn(
                f"{sample.source} holds one JSON object, so it is one row. If the rows lie inside it, put "
                "one on each line, as with jq -c '.data[]'."
            )
        if (
            self.options.is_live
            and len(sample.table) < _FEW_ROWS
            and not (loaded or self.options.features or text or plan)
        ):
            warn(
                f"The features were chosen from only {len(sample.table)} row(s): "
                + ", ".join(column.name for column in encoding.features[:20])
                + ". To be sure, give --features."
            )
        return Checkpoint(
            *first_choices(self.options, model),
            model=model,
            names=sample.table.column_names,
            columns=encoding.to_plain(),
            layout=sample.layout,
            waiting=None,
            periods=OpenPeriods(plan, [], HeldReadings.start(len(plan.sums))) if plan else None,
            position=source.start._replace(
                types=() if plan else tuple(numeric_columns(sample, encoding).items())
            ),
            totals=Totals(),
            outputs={},
            observers={},
        )

    def _model_observers(
        self, learner: Learner, encoding: Encoding, outputs: Outputs, state: Checkpoint
    ) -> dict[str, Observer]:
        options = self.options
        observers = dict[str, Observer]()
        learner.template.alerts = options.raises_alerts or options.alert_score
        learner.template.sensitivity = options.sensitivity or learner.template.sensitivity
        learner.template.timezone = options.timezone or learner.template.timezone
        if options.reset_reference:
            learner.reset_reference()
        journal = Journal(
            encoding,
            is_live=options.is_live,
            has_alerts=learner.template.alerts,
            keeps_visits=bool(options.checkpoint),
        )
        recorder = self._recorder(learner, encoding, journal)
        if options.names and options.output and not state.choices.get("names"):
            self.notes["The output began without cluster_name, so the names serve only the rest."] = None
        if options.names:
            observers["names"] = NamesFile(
                options.names, learner, options.is_live, bool(state.position.n_rows)
            )
        if options.save_model or options.checkpoint:
            observers["examples"] = TypicalRows(outputs.numeric, learner)
        if self.encoding:
            observers["hints"] = SecondSensor(self.encoding)
        listeners: list[Listener] = [recorder.hear] if recorder else []
        observers[JOURNAL] = journal
        if learner.template.alerts:
            sinks = [sink for name, sink in outputs.sinks.items() if name.startswith(ALERTS)]
            provisional = None
            receivers: list[Sink] = [sink for sink in sinks if isinstance(sink, Outbox)]
            if self.folder and receivers:
                provisional = ProvisionalPages(self.folder.path, receivers)
                listeners.append(provisional.hear)
            observers[ALERTS] = Alerter(
                sinks,
                options.min_severity,
                outputs.numeric,
                options.is_live,
                options.silence_seconds,
                listeners,
                journal,
            )
            if provisional:  # It must hear the alerts of some rows before it sees those rows.
                observers["provisional"] = provisional
        else:
            state.observers.pop(ALERTS, None)  # Its recent rows would be stale when alerts come on again.
        return observers | ({REPORT: recorder} if recorder else {})  # It follows the alerts that it shows.

    def _recorder(self, learner: Learner, encoding: Encoding, journal: Journal) -> Recorder | None:
        if not self.options.report:
            return None
        names = [Path(path).name if path != "-" else "Standard input" for path in self.options.inputs]
        title = names[0] + f" and {len(names) - 1:,} more" * (len(names) > 1)
        return Recorder(Path(self.options.report), title, learner.template.window_size, encoding, journal)

    def _metrics(self, n_input_rows: int | None, sinks: dict[str, Sink]) -> Any:
        if not self.options.prometheus:
            return None
        from driftnest.pipeline.outputs.prometheus import Metrics

        metrics = Metrics(n_input_rows, [sink for sink in sinks.values() if isinstance(sink, Outbox)])
        return self.stack.enter_context(metrics.served(str(self.options.prometheus)))

    def _deliveries(
        self, source: Input, state: Checkpoint, encoding: Encoding, sink: Sink | None
    ) -> Iterator[Delivery]:
        options = self.options
        model = state.model
        steps = source.steps(state, encoding, keeps_envelopes=isinstance(sink, KafkaSink))
        is_slow = learner_for(model).template.factory.encodes_slowly
        intake = Intake(
            encoding=encoding,
            names=state.names,
            position=state.position,
            metric="euclidean" if state.periods else learner_for(model).template.metric,
            keeps_new_readings=bool(state.periods),
            skips_bad_rows=options.on_bad_row == "skip",
            ledger=source.ledger,
            as_text=sink is None or sink.is_text,
            keeps_objects=bool(sink and sink.takes_objects),
            refuses_new_fields=bool(sink and not sink.takes_objects),
            keeps_origins=isinstance(sink, KafkaSink),
            needs_time_order=options.learn and not (options.is_live or options.key or state.periods),
            our_columns=_our_columns(state),
            max_row_bytes=sink.max_row_bytes if sink else None,
            step_bytes=min(
                options.roll_limits[0] / _STEPS_IN_A_FILE, _ENCODED_BYTES if is_slow else math.inf
            ),
            notes=self.notes,
        )
        deliveries = intake.deliveries(steps)
        if options.is_live:
            return deliveries
        deliveries = (
            gathered(deliveries)
            if options.key and not options.fleet and options.roll is None and not (is_slow or state.periods)
            else deliveries
        )
        return (
            self.stack.enter_context(closing(read_ahead(deliveries))) if self.overlaps_stages else deliveries
        )

    def _outputs(self, sinks: dict[str, Sink], state: Checkpoint, encoding: Encoding) -> Outputs:
        label = encoding.with_role(LABEL)
        numeric = frozenset(dict(state.position.types))
        is_whole = {
            column.name for column in encoding.features if column.kind == "number" and column.fill is None
        }
        writer = self.stack.enter_context(ThreadPoolExecutor(1)) if self.overlaps_stages else None
        return Outputs(
            sinks,
            label.name if label else None,
            state.totals,
            numeric & is_whole,
            numeric,
            writer,
            self.options.on_bad_row == "skip",
            our_columns=_our_columns(state),
        )


def _our_columns(state: Checkpoint) -> list[str]:
    return our_columns(bool(state.choices.get("names")), bool(state.choices.get("alert_score")))

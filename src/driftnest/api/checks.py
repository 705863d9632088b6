"""Refuse options that cannot work, before any data is read."""

from numbers import Integral
from pathlib import Path

from driftnest.api.algorithms import TEXT_ALGORITHM
from driftnest.api.models import default_algorithm
from driftnest.api.options import OF_THE_MODEL, WRITTEN, Options, names_of
from driftnest.api.overwriting import refuse_overwriting
from driftnest.errors import InputError, warn_now
from driftnest.io.delivery.receivers import address_of, is_receiver
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.sources import check_inputs
from driftnest.io.text import is_live
from driftnest.model.parameters import TIME_ZONE, thread_count
from driftnest.pipeline.checkpoint import FILE_NAME, LOCK, PARTS, START
from driftnest.pipeline.outputs import provisional
from driftnest.table.cells.durations import seconds_of


def check_options(options: Options) -> None:
    has_begun = options.checkpoint and Path(options.checkpoint, FILE_NAME).is_file()
    # Those that a checkpoint has read may be gone. It says which, once it is open.
    may_come = options.follow and not (options.stop_at_end or options.dry_run)
    check_inputs(options.inputs, [Path(path).name for path in options.inputs if has_begun or may_come])
    for path in (
        path
        for path in options.inputs
        if may_come and "://" not in path and path != "-" and not Path(path).exists()
    ):
        warn_now(f"There is no {path} yet. The run waits for it.")
    thread_count(options.jobs)
    _check_combinations(options)
    _check_targets(options)


def _check_combinations(options: Options) -> None:
    of_the_model = [name for name in names_of(OF_THE_MODEL) if options.asks_for(name)]
    is_span = isinstance(options.rhythm, Integral) and 4 <= int(options.rhythm) <= 100_000
    for is_wrong, message in (
        (options.features and options.ignore, "Give --features or --ignore, not both."),
        (
            options.text
            and (options.features or options.weights or options.log or options.categories or options.rate),
            "--text clusters on that column alone. Leave out the options that choose features.",
        ),
        (
            callable(options.encoder) and options.checkpoint,
            "A checkpoint cannot hold a function as the encoder.",
        ),
        (options.decimal not in (None, ".", ","), f"--decimal must be . or , (got {options.decimal!r})."),
        (
            options.labels not in (None, "settled", "immediate"),
            f"--labels must be settled or immediate; got {options.labels!r}.",
        ),
        (
            options.on_bad_row not in ("error", "skip"),
            f"--on-bad-row must be error or skip; got {options.on_bad_row!r}.",
        ),
        (options.on_gap not in ("error", "skip"), f"--on-gap must be error or skip; got {options.on_gap!r}."),
        (
            options.follow and any(is_kafka(path) or is_live(path) for path in options.inputs),
            "--follow is for files and folders. A pipe or a topic is always followed.",
        ),
        (
            not all(limit > 0 for limit in options.roll_limits),
            f"--roll must be a size such as 100MB, or a time such as 15min, 1h or 1d; got {options.roll!r}.",
        ),
        ((options.skip_rows or 0) < 0, "--skip-rows must be 0 or more."),
        (
            options.bad_rows and options.on_bad_row != "skip" and not options.sums_up,
            "--bad-rows needs --on-bad-row skip.",
        ),
        (not options.checkpoint_every >= 0, "--checkpoint-every must be 0 or more seconds."),
        (not options.learn and not options.load_model, "--no-learn needs --load-model."),
        ("alerts" in (options.parameters or ()), "Turn alerts on with --alerts, which says where they go."),
        (
            options.sensitivity is not None and not 0.1 <= options.sensitivity <= 10,
            "--sensitivity must be from 0.1 to 10.",
        ),
        (
            options.timezone is not None
            and not (options.has_time or options.load_model or options.checkpoint),
            "--timezone needs --time.",
        ),
        (
            options.timezone is not None and not TIME_ZONE.accepts(options.timezone),
            f"--timezone must be a name such as Europe/Berlin or UTC; got {options.timezone!r}.",
        ),
        (
            options.reset_reference and not (options.checkpoint or options.load_model),
            "--reset-reference needs --checkpoint or --load-model.",
        ),
        (not 0 <= options.min_severity <= 1, "--min-severity must be from 0 to 1."),
        (
            options.min_severity and not options.raises_alerts,
            "--min-severity needs --alerts or --report.",
        ),
        (
            options.silence is not None and not (options.alerts and options.is_live),
            "--silence needs --alerts, and a live input: a pipe, a topic or --follow.",
        ),
        (
            options.silence_seconds is not None and not options.silence_seconds > 0,
            "--silence must be seconds, a time such as 90s, 5min or 2h, or never.",
        ),
        (
            options.rhythm not in (None, "auto", "off") and not is_span,
            f"--rhythm must be auto, off, or a number of rows from 4 to 100,000; got {options.rhythm!r}.",
        ),
        (
            options.rhythm is not None and default_algorithm(options) == TEXT_ALGORITHM,
            "--rhythm is for readings, and takes no text.",
        ),
        (
            options.rhythm is not None and options.fleet,
            "A fleet is clustered by density, which has no rhythms. Leave out --rhythm or --fleet.",
        ),
        (options.fleet and not options.key, "--fleet needs --key."),
        (
            options.sums_up and not (options.has_time or options.load_model),
            "--every and --pivot need --time.",
        ),
        (
            options.sums_up and default_algorithm(options) == TEXT_ALGORITHM,
            "--every and --pivot take no text.",
        ),
        (
            options.every is not None and not 1e-6 <= (seconds_of(options.every) or 0) <= 1e10,
            f"--every must be a time such as 500ms, 10s, 1min, 2h or 1d; got {options.every!r}.",
        ),
        (not (seconds_of(options.max_late) or 0) >= 0, "--max-late must be a time such as 30s or 5min."),
        (
            options.max_late is not None and not (options.sums_up or options.load_model),
            "--max-late needs --every or --pivot.",
        ),
        (
            options.sums_up and options.fill_missing not in (None, "previous"),
            "With --every or --pivot, an absent reading holds its last value. Leave out --fill-missing.",
        ),
        (options.pivot and len({*options.pivot}) != 2, "--pivot takes two columns: NAME,VALUE."),
        (
            options.pivot and options.categories,
            "With --pivot, each sensor is a number. Leave out --categories.",
        ),
        (options.max_idle is not None and not options.key, "--max-idle needs --key."),
        (
            options.key and options.labels == "settled",
            "With --key, labels are immediate, since a quiet key would hold up all later rows.",
        ),
        (
            options.load_model and of_the_model,
            f"A loaded model keeps its own settings. Leave out {', '.join(of_the_model)}.",
        ),
    ):
        if is_wrong:
            raise InputError(message)


def _is_the_input(address: str, options: Options) -> bool:
    source, target = (Topic(each, options.kafka or {}) for each in (options.inputs[0], address))
    return source.name == target.name and (
        source.servers == target.servers or source.identity() == target.identity()
    )


def _check_targets(options: Options) -> None:
    """Refuse, before any work, a target that cannot be written or that would destroy something."""
    targets = [path for name in names_of(WRITTEN) if (path := getattr(options, name))]
    for destination in options.alerts:
        address = address_of(destination) if is_receiver(destination) else None
        targets += [destination] if address is None else [address] * is_kafka(address)
    if any(is_kafka(path) for path in (options.report, options.save_model) if path):
        raise InputError("A report or a saved model must be a file, not a topic.")
    if targets.count("-") > 1 or "-" in (options.report, options.save_model):
        raise InputError("Only one output can go to standard output, and it must be rows, events or alerts.")
    if is_kafka(options.inputs[0]) and any(
        _is_the_input(path, options) for path in targets if is_kafka(path)
    ):
        raise InputError("The input's topic cannot also be an output.")
    for target in (Path(path) for path in targets if path != "-" and not is_kafka(path)):
        if target.is_dir() or not target.resolve().parent.is_dir():
            raise InputError(f"{target} cannot be written: it is a folder, or its folder does not exist.")
    files = [path for path in options.inputs if not is_kafka(path)]
    state = (
        [Path(options.checkpoint, name) for name in (FILE_NAME, LOCK, PARTS, START, provisional.FILE_NAME)]
        if options.checkpoint
        else []
    )
    refuse_overwriting([*files, options.names], [*state, *targets])
    loaded = options.load_model
    if loaded:  # Only a model may replace it.
        others = list(targets)
        if options.save_model and not Path(loaded).is_dir():
            others.remove(options.save_model)
        refuse_overwriting([Path(loaded, FILE_NAME) if Path(loaded).is_dir() else loaded], others)

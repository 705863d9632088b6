"""Open a run's outputs, each where the checkpoint left it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from driftnest.api.alerting import follow_receivers, outboxes, warn_of_orphans
from driftnest.api.options import Options
from driftnest.errors import InputError
from driftnest.io.delivery.receivers import is_receiver
from driftnest.io.outputs.rolling import RollingSink
from driftnest.io.outputs.sink import Sink
from driftnest.io.sinks import open_sink
from driftnest.pipeline.checkpoint import PARTS, CheckpointFolder
from driftnest.pipeline.outputs.writing import ALERTS, BAD_ROWS, EVENTS, ROWS


def open_sinks(
    options: Options, folder: CheckpointFolder | None, states: dict[str, Any], stack: ExitStack
) -> dict[str, Sink]:
    paths = {ROWS: options.output, EVENTS: options.events, BAD_ROWS: options.bad_rows}
    for file in (each for each in options.alerts if not is_receiver(each)):
        name = f"{ALERTS} in {Path(file).name}"
        paths[name + " again" * sum(other.startswith(name) for other in paths)] = file
    parts = folder.path / PARTS if folder else None
    sinks = dict[str, Sink]()
    for name, path in paths.items():
        if path:
            kind = options.output_format if name == ROWS else "jsonl"
            make = partial(open_sink, path, kind, options.guard_formulas, parts, options.kafka, options.stop)
            sinks[name] = _rolled_if_asked(
                path, make, options, has_rolled="n_rolled" in (states.get(name) or ())
            )
            stack.callback(sinks[name].release)
    if options.roll is not None and not any(isinstance(sink, RollingSink) for sink in sinks.values()):
        raise InputError("--roll needs an output that is a file.")
    boxes = outboxes(options)
    follow_receivers(states, boxes)
    for name, outbox in boxes.items():
        sinks[name] = outbox
        stack.callback(outbox.release)
    for name in sinks.keys() & states.keys():
        sinks[name].resume(states[name])
    warn_of_orphans(states, sinks)
    return sinks


def _rolled_if_asked(path: str, make: Callable[[], Sink], options: Options, has_rolled: bool) -> Sink:
    sink = make()
    must_roll = sink.can_rewind and (has_rolled or options.roll is not None)
    return RollingSink(path, make, *options.roll_limits) if must_roll else sink

"""Write a generated stream to a file."""

import inspect
import os
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from driftnest import datasets
from driftnest.errors import InputError
from driftnest.io.outputs.json_text import json_record
from driftnest.io.outputs.sink import Rows
from driftnest.io.sinks import open_sink
from driftnest.table.limits import MAX_FEATURES

GENERATORS: dict[str, Callable[..., datasets.GeneratedStream]] = {
    function.__name__.replace("_", "-"): function
    for function in (
        datasets.drifting_rbf,
        datasets.scripted,
        datasets.machine,
        datasets.shapes,
        datasets.mixed_densities,
        datasets.random_rbf,
        datasets.gaussians,
    )
}


def make_stream(name: str, settings: dict[str, Any]) -> datasets.GeneratedStream:
    name = name.strip().lower().replace("_", "-")
    code = re.fullmatch(r"b(\d+)c(\d+)d(\d+)", name)
    if code:
        hundred_thousands, n_clusters, n_features = map(int, code.groups())
        name = "gaussians"
        settings = {
            "n_rows": 100_000 * hundred_thousands,
            "n_clusters": n_clusters,
            "n_features": n_features,
        } | settings
    if name not in GENERATORS:
        raise InputError(
            f"There is no stream {name!r}. Choose from {', '.join(GENERATORS)}, or a code such as B1C5D20."
        )
    known = inspect.signature(GENERATORS[name]).parameters
    for setting, value in settings.items():
        if setting not in known:
            raise InputError(f"{name} has no setting {setting!r}. It has {', '.join(known)}.")
        default = known[setting].default
        if isinstance(default, tuple):
            settings = settings | {
                setting: [word.strip() for word in value.split(",")]
                if isinstance(value, str)
                else value or ()
            }
        elif not isinstance(value, type(default) | int) or value < 0:
            raise InputError(f"{setting} must be a number like {default}, and not negative; got {value!r}.")
    if max(settings.get("n_features", 0), settings.get("n_clusters", 0)) > MAX_FEATURES:
        raise InputError(f"n_features and n_clusters must be at most {MAX_FEATURES:,}.")
    return GENERATORS[name](**settings)


def write_stream(stream: datasets.GeneratedStream, path: str | os.PathLike[str]) -> None:
    """Write the features as x1, x2, ..., and the true cluster as `label`."""
    names = [f"x{number}" for number in range(1, stream.n_features + 1)]
    with open_sink(os.fspath(path)) as sink:
        for rows, labels in stream.batches(max(1, 500_000 // stream.n_features)):
            sink.write(Rows(pa.table([*rows.T, labels], names=[*names, "label"])))


def write_true_events(stream: datasets.GeneratedStream, path: str) -> None:
    with open_sink(path, "jsonl") as sink:
        sink.write_records(
            [json_record(event._asdict()) for event in stream.events], [None] * len(stream.events)
        )

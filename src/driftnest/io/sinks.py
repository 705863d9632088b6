"""Choose a sink for each output."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftnest.errors import InputError
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.kafka.sink import KafkaSink
from driftnest.io.outputs.line_sinks import STDOUT, CsvSink, JsonSink
from driftnest.io.outputs.parquet_sink import ParquetSink
from driftnest.io.outputs.sink import Sink

_FORMATS = {"csv": "csv", "jsonl": "jsonl", "ndjson": "jsonl", "parquet": "parquet", "pq": "parquet"}


def output_format_of(path: str, format: str | None) -> str | None:
    return _FORMATS.get((format or ("csv" if path == STDOUT else Path(path).suffix[1:])).lower())


def open_sink(
    path: str,
    format: str | None = None,
    guard_formulas: bool = True,
    parts_folder: Path | None = None,
    kafka: Mapping[str, Any] | None = None,
    stop: threading.Event | None = None,
) -> Sink:
    if is_kafka(path):
        return KafkaSink(Topic(path, kafka or {}), stop)
    kind = output_format_of(path, format)
    if kind == "csv":
        return CsvSink(path, guard_formulas)
    if kind == "jsonl":
        return JsonSink(path)
    if kind and path != STDOUT and (Path(path).is_file() or not Path(path).exists()):
        return ParquetSink(path, parts_folder)
    if format:
        raise InputError(f"--output-format must be csv, jsonl or, for a file, parquet; got {format!r}.")
    raise InputError(f"The output {path} must end in .csv, .jsonl or .parquet, or be - for standard output.")

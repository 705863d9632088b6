"""Choose a reader for each input."""

import errno
import itertools
import lzma
import re
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.errors import InputError, PassingError
from driftnest.io.files.folders import Partitions, files_in, with_partitions
from driftnest.io.formats import influx
from driftnest.io.formats.arff import read_arff
from driftnest.io.formats.binary import read_arrow, read_npy, read_parquet
from driftnest.io.formats.delimited import read_delimited
from driftnest.io.formats.json_array import read_json_array
from driftnest.io.formats.json_lines import read_json_lines
from driftnest.io.formats.lines import read_lines
from driftnest.io.formats.prometheus import read_prometheus
from driftnest.io.formats.spreadsheet import read_spreadsheet
from driftnest.io.formats.zeek import read_zeek
from driftnest.io.kafka.client import is_kafka
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import JSON_ARRAY, PROMETHEUS, STDIN, display_name, read_blocks
from driftnest.table.cells.undecodable import UNDECODABLE
from driftnest.table.chunk import Chunk, with_first_tags


class TextFormat(NamedTuple):
    read: Callable[[Iterator[str], str, ReadOptions], Iterator[Chunk]]
    begins: str = "(?!)"  # How a file of this format begins.
    under: tuple[str, ...] = ()  # The formats whose names it also goes under.


def _refused(what: str) -> Callable[[Iterator[str], str, ReadOptions], Iterator[Chunk]]:
    def read(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
        raise InputError(f"{display_name(path)} is in {what}.")

    return read


_TEXT_FORMATS = {
    "zeek": TextFormat(read_zeek, r"\s*#(separator |fields\t)", ("csv",)),
    "prometheus": TextFormat(read_prometheus, PROMETHEUS, ("jsonl",)),
    "cloudwatch": TextFormat(
        _refused(
            "CloudWatch's JSON, which is not read. Convert it to one row on each line: for get-metric-data, "
            "with jq -c '[.MetricDataResults[] | .Label as $series | [.Timestamps, .Values] | transpose[] "
            "| {time: .[0], series: $series, value: .[1]}] | sort_by(.time)[]'; for get-metric-statistics, "
            "with jq -c '.Datapoints | sort_by(.Timestamp)[]'; and for logs, with jq -c '.events[]'"
        ),
        r'\s*\{(\s*"(Messages|NextToken|Label)":\s*("[^"]*"|\[[^\]]*\]),)*'
        r'\s*"((MetricDataResults|Datapoints)":\s*\[|events":\s*\[\s*\{[^\0]{0,5000}?"ingestionTime")',
        ("jsonl",),
    ),
    "opentelemetry": TextFormat(
        _refused(
            "OpenTelemetry's JSON, which is not read. Convert it to one row on each line: for metrics, with "
            "jq -c '.resourceMetrics[] | .resource as $resource | .scopeMetrics[].metrics[] | .name as $name "
            "| (.gauge // .sum).dataPoints[]? | {time: (.timeUnixNano | tonumber / 1e9), series: ([$name, "
            '($resource, . | .attributes[]?.value[] | tostring)] | join(" ")), value: (.asDouble // .asInt '
            "// 0 | tonumber)}'; for logs, with jq -c '.resourceLogs[].scopeLogs[].logRecords[]'; and for "
            "traces, with jq -c '.resourceSpans[].scopeSpans[].spans[]'"
        ),
        r'\s*\{\s*"resource(Metrics|Logs|Spans|_metrics|_logs|_spans)":\s*\[',
        ("jsonl",),
    ),
    "json-array": TextFormat(read_json_array, JSON_ARRAY, ("jsonl",)),
    "jsonl": TextFormat(read_json_lines, r'\s*(\{\s*"|\[\s*[-\d])'),
    "arff": TextFormat(read_arff, r"(?i)(\s*+%.*+)*+\s*+@relation"),
    "libsvm": TextFormat(
        _refused(
            "libsvm format, which does not say how many features it has. "
            "Convert it, as with scikit-learn's load_svmlight_file"
        ),
        r"(\s*+#.*+)*+\s*[-+.,\d]+( +qid:\d+)?( +[1-9]?\d*:[-+.\deE]++){2,} *(#|\r?\n|$)",
        ("csv",),
    ),
    "influx-csv": TextFormat(influx.read_influx, influx.BEGINS, ("csv",)),
    "influx": TextFormat(
        _refused(
            "InfluxDB's line protocol, which is not read. Export CSV with `influx query --raw`, or have "
            'Telegraf write data_format = "json". If it is a log, give --format lines'
        ),
        r"(\s*+(#|CREATE ).*+)*+\s*(?:\\.|[^\s,=\\])++(,(?:\\.|[^\s,\\])++)*+ "
        r'((?:\\.|[^\s,=\\])++=("(?:\\.|[^"\\])*+"|[^\s,"]++),?)++( -?\d++)? *(\r?\n|$)',
        ("csv",),
    ),
    "lines": TextFormat(read_lines),
    "csv": TextFormat(read_delimited, ""),
}
_BINARY_FORMATS = {"parquet": read_parquet, "arrow": read_arrow, "npy": read_npy, "xlsx": read_spreadsheet}
_OTHER_NAMES = {
    **dict.fromkeys(("ndjson", "json"), "jsonl"),
    **dict.fromkeys(("feather", "ipc", "arrows"), "arrow"),
    "tsv": "csv",
    **dict.fromkeys(("svm", "svmlight"), "libsvm"),
    "pq": "parquet",
    "xlsm": "xlsx",
}
_COMPRESSION_SUFFIXES = (".gz", ".zst", ".bz2", ".lz4", ".xz")
_PASSING = errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ETIMEDOUT


def format_of(path: str, options: ReadOptions) -> str | None:
    """Return the format that the option or the extension names. Any other input is text of some kind."""
    name = Path(path.lower())
    suffix = (name.with_suffix("") if name.suffix in _COMPRESSION_SUFFIXES else name).suffix
    kind = (options.format or suffix).lower().lstrip(".")
    kind = _OTHER_NAMES.get(kind, kind)
    if kind in _TEXT_FORMATS or kind in _BINARY_FORMATS:
        return kind
    if options.format:
        known = ", ".join([*_TEXT_FORMATS, *_BINARY_FORMATS])
        raise InputError(f"--format must be one of {known}; got {options.format!r}.")
    if kind in ("xls", "ods"):
        raise InputError(f"{path} is a kind of spreadsheet that cannot be read. Save it as xlsx or CSV.")
    return None


def read_text(
    blocks: Iterator[str], path: str, kind: str | None, options: ReadOptions, may_grow: bool
) -> Iterator[Chunk]:
    first = ""
    for block in blocks:
        first = first + block
        if first.strip():
            break
        yield Chunk(pa.table({}), display_name(path), 0)
    fitting = (
        name
        for name, each in _TEXT_FORMATS.items()
        if kind in (None, *each.under) and re.match(each.begins, first)
    )
    kind = next(fitting, kind or "csv")
    last_line = ""

    def watched() -> Iterator[str]:
        nonlocal last_line
        for block in itertools.chain([first], blocks):
            last_line = block[max(block.rfind("\n"), block.rfind("\r", block.rfind("\n") + 1)) + 1 :]
            yield block

    for chunk in _TEXT_FORMATS[kind].read(watched(), path, options):
        chunk.reading = chunk.reading or kind
        chunk.is_unfinished = (
            may_grow and kind not in ("json-array", "prometheus") and bool(last_line.strip())
        )
        yield chunk


def can_tail(path: str, options: ReadOptions) -> bool:
    """Tell whether a file can be read while it is being written."""
    return format_of(path, options) not in _BINARY_FORMATS and not path.lower().endswith(
        _COMPRESSION_SUFFIXES
    )


def check_inputs(paths: Sequence[str], gone: Container[str] = ()) -> None:
    """``gone`` names the files that need not be there."""
    if not paths or (len(paths) > 1 and any(map(is_kafka, paths))):
        raise InputError("Give one or more files, or else one Kafka topic.")
    for path in paths:
        if path != STDIN and not is_kafka(path) and not Path(path).exists() and Path(path).name not in gone:
            raise InputError(f"There is no file {path}.")


def list_files(paths: Sequence[str], may_be_empty: bool = False) -> list[tuple[str, Partitions]]:
    files: list[tuple[str, Partitions]] = []
    for path in paths:
        files += files_in(path, may_be_empty) if path != STDIN and Path(path).is_dir() else [(path, {})]
    return files


def read_chunks(paths: Sequence[str], options: ReadOptions) -> Generator[Chunk, None, None]:
    """Yield the rows of the inputs, one after another."""
    for path, partitions in list_files(paths):
        for chunk in read_file(path, partitions, options):
            options = options.after(chunk)
            yield chunk


def read_file(
    path: str, partitions: Partitions, options: ReadOptions, may_grow: bool = False
) -> Generator[Chunk, None, None]:
    kind = format_of(path, options)
    with blamed_on(path, kind):
        if kind in _BINARY_FORMATS:
            chunks = _BINARY_FORMATS[kind](path, options)
        else:
            blocks = read_blocks(path, options.encoding, options.stop, options.on_bad_row == "skip")
            chunks = read_text(blocks, path, kind, options, may_grow)
        for chunk in chunks:
            chunk.reading = chunk.reading or kind or ""
            yield with_first_tags(with_partitions(chunk, partitions), options.columns)


@contextmanager
def blamed_on(path: str, kind: str | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{display_name(path)}: {UNDECODABLE}.") from None
    except (pa.ArrowException, OSError, EOFError, lzma.LZMAError) as error:
        is_passing = (
            isinstance(error, pa.ArrowCancelled | MemoryError) or getattr(error, "errno", 0) in _PASSING
        )
        raise (PassingError if is_passing else InputError)(
            f"{display_name(path)} cannot be read as {kind or 'text'}: {error}"
        ) from error


def count_rows(paths: Sequence[str], options: ReadOptions) -> int | None:
    """Return the number of rows, if the inputs state it."""
    try:
        if all(format_of(path, options) == "parquet" and Path(path).is_file() for path in paths):
            return sum(pq.read_metadata(path).num_rows for path in paths)
    except (pa.ArrowException, OSError):
        pass  # Reading will report it.
    return None

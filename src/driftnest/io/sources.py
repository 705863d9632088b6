"""Choose a reader for each input."""

import itertools
import re
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.errors import InputError
from driftnest.io.arff import read_arff
from driftnest.io.binary import read_arrow, read_npy, read_parquet
from driftnest.io.chunk import Chunk, ReadOptions
from driftnest.io.delimited import read_delimited
from driftnest.io.json_lines import read_json_lines
from driftnest.io.kafka.client import is_kafka
from driftnest.io.lines import read_lines
from driftnest.io.spreadsheet import read_spreadsheet
from driftnest.io.text import STDIN, display_name, read_blocks

_TEXT_READERS = {"csv": read_delimited, "jsonl": read_json_lines, "arff": read_arff, "lines": read_lines}
_BINARY_READERS = {"parquet": read_parquet, "arrow": read_arrow, "npy": read_npy, "xlsx": read_spreadsheet}
_OTHER_NAMES = {
    **dict.fromkeys(("ndjson", "json"), "jsonl"),
    **dict.fromkeys(("feather", "ipc", "arrows"), "arrow"),
    "tsv": "csv",
    "pq": "parquet",
    "xlsm": "xlsx",
}
_COMPRESSION_SUFFIXES = (".gz", ".zst", ".bz2", ".lz4")


def format_of(path: str, options: ReadOptions) -> str | None:
    """Return the format that the option or the extension names. Any other input is text of some kind."""
    name = Path(path.lower())
    suffix = (name.with_suffix("") if name.suffix in _COMPRESSION_SUFFIXES else name).suffix
    kind = (options.format or suffix).lower().lstrip(".")
    kind = _OTHER_NAMES.get(kind, kind)
    if kind in _TEXT_READERS or kind in _BINARY_READERS:
        return kind
    if options.format:
        known = ", ".join([*_TEXT_READERS, *_BINARY_READERS])
        raise InputError(f"--format must be one of {known}; got {options.format!r}.")
    if kind in ("xls", "ods"):
        raise InputError(f"{path} is a kind of spreadsheet that cannot be read. Save it as xlsx or CSV.")
    return None


def _read_text(path: str, kind: str | None, options: ReadOptions) -> Iterator[Chunk]:
    blocks, first = read_blocks(path, options.encoding, options.stop), ""
    for block in blocks:
        if (first := first + block).strip():
            break
        yield Chunk(pa.table({}), display_name(path), 0)
    if kind is None:
        is_arff = re.match(r"(?i)(\s*+%.*+)*+\s*+@relation", first)
        kind = "jsonl" if re.match(r'\s*(\{\s*"|\[\s*[-\d])', first) else "arff" if is_arff else "csv"
    yield from _TEXT_READERS[kind](itertools.chain([first], blocks), path, options)


def check_inputs(paths: Sequence[str]) -> None:
    if not paths or (len(paths) > 1 and any(map(is_kafka, paths))):
        raise InputError("Give one or more files, or else one Kafka topic.")
    for path in paths:
        if path != STDIN and not is_kafka(path) and (not Path(path).exists() or Path(path).is_dir()):
            raise InputError(
                f"{path} is a folder; name the files in it."
                if Path(path).is_dir()
                else f"There is no file {path}."
            )


def read_chunks(paths: Sequence[str], options: ReadOptions) -> Generator[Chunk, None, None]:
    """Yield the rows of the inputs, one after another."""
    for path in paths:
        kind = format_of(path, options)
        try:
            yield from (
                _BINARY_READERS[kind](path, options)
                if kind in _BINARY_READERS
                else _read_text(path, kind, options)
            )
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{display_name(path)} cannot be read as {kind or 'text'}: {error}") from error


def count_rows(paths: Sequence[str], options: ReadOptions) -> int | None:
    """Return the number of rows, if the inputs state it."""
    try:
        if all(format_of(path, options) == "parquet" for path in paths):
            return sum(pq.read_metadata(path).num_rows for path in paths)
    except (pa.ArrowException, OSError):
        pass  # Reading will report it.
    return None

"""Choose a reader for each input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.errors import InputError
from driftnest.io.binary import read_parquet
from driftnest.io.chunk import Chunk, ReadOptions
from driftnest.io.delimited import read_delimited
from driftnest.io.text import STDIN, display_name

_READERS = {"csv": read_delimited, "parquet": read_parquet}
_FORMAT_OF_SUFFIX = {".parquet": "parquet", ".pq": "parquet"}
_COMPRESSION_SUFFIXES = (".gz", ".zst", ".bz2", ".lz4")


def format_of(path: str, options: ReadOptions) -> str:
    if options.format:
        if options.format.lower() not in _READERS:
            raise InputError(f"--format must be one of {', '.join(_READERS)}; got {options.format!r}.")
        return options.format.lower()
    name = Path(path.lower())
    return _FORMAT_OF_SUFFIX.get(
        (name.with_suffix("") if name.suffix in _COMPRESSION_SUFFIXES else name).suffix, "csv"
    )


def check_inputs(paths: Sequence[str]) -> None:
    for path in paths:
        if path != STDIN and (not Path(path).exists() or Path(path).is_dir()):
            raise InputError(
                f"{path} is a folder; name the files in it."
                if Path(path).is_dir()
                else f"There is no file {path}."
            )


def read_chunks(paths: Sequence[str], options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows of the inputs, one after another."""
    for path in paths:
        kind = format_of(path, options)
        try:
            yield from _READERS[kind](path, options)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{display_name(path)} cannot be read as {kind}: {error}") from error


def count_rows(paths: Sequence[str], options: ReadOptions) -> int | None:
    """Return the number of rows, if the inputs state it."""
    try:
        if all(format_of(path, options) == "parquet" for path in paths):
            return sum(pq.read_metadata(path).num_rows for path in paths)
    except (pa.ArrowException, OSError):
        pass  # Reading will report it.
    return None

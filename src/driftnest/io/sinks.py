"""Where labeled rows and events go. Files open at the first write, so a refused run spoils nothing."""

import json
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.errors import InputError
from driftnest.io.csv_text import csv_header, csv_rows

STDOUT = "-"


class Sink(ABC):
    # A text sink takes numerals as they were written; the others take them as numbers.
    is_text = False

    @abstractmethod
    def write(self, table: pa.Table, numbers: frozenset[str]) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class LineFile:
    """A file, or standard output, to which whole lines are added."""

    def __init__(self, path: str) -> None:
        self.path, self.size = path, 0
        self._file: IO[bytes] | None = None

    def append(self, data: bytes) -> None:
        if self._file is None:
            self._file = sys.stdout.buffer if self.path == STDOUT else Path(self.path).open("wb")  # noqa: SIM115
        self._file.write(data)
        self._file.flush()
        self.size += len(data)

    def append_records(self, records: list[dict[str, Any]]) -> None:
        self.append(
            "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records).encode()
        )

    def close(self) -> None:
        if self._file and self.path != STDOUT:
            self._file.close()


class CsvSink(Sink):
    is_text = True

    def __init__(self, path: str, guard_formulas: bool) -> None:
        self.file, self.guard_formulas = LineFile(path), guard_formulas

    def write(self, table: pa.Table, numbers: frozenset[str]) -> None:
        header = b"" if self.file.size else csv_header(table.column_names, self.guard_formulas)
        self.file.append(header + csv_rows(table, self.guard_formulas, numbers))

    def close(self) -> None:
        self.file.close()


class ParquetSink(Sink):
    def __init__(self, path: str) -> None:
        self.path = path
        self._writer: pq.ParquetWriter | None = None

    def write(self, table: pa.Table, numbers: frozenset[str]) -> None:
        if self._writer is None:
            self._writer = pq.ParquetWriter(self.path, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def open_sink(path: str, guard_formulas: bool = True) -> Sink:
    suffix = Path(path).suffix.lower()
    if path == STDOUT or suffix == ".csv":
        return CsvSink(path, guard_formulas)
    if suffix in (".parquet", ".pq"):
        return ParquetSink(path)
    raise InputError(f"The output {path} must end in .csv or .parquet, or be - for standard output.")

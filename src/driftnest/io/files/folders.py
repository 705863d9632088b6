"""A folder of files as one table. Folders named NAME=VALUE, as Hive and Spark write them, give columns."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from driftnest.errors import InputError
from driftnest.table.chunk import Chunk

Partitions = dict[str, str | None]
MAX_FILES = 100_000
ROTATED = r"(?:[.\-_]\d[\d.\-_:T]*?)?(?:\.(?:gz|zst|bz2|lz4|xz))?"  # What rotation adds to a name.
_UNFINISHED = ".tmp", ".part", ".partial", ".crdownload"
# Such a table keeps files whose rows have been deleted, and only its log says which.
_TABLE_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def files_in(folder: str, may_be_empty: bool = False) -> list[tuple[str, Partitions]]:
    """Return each file and its partitions, by path, with numbers in order of value: 9 comes before 10."""
    import pyarrow.dataset as ds

    found = [path.relative_to(folder) for path in itertools.islice(_walk(Path(folder), set()), MAX_FILES + 1)]
    if len(found) > MAX_FILES:
        raise InputError(f"The folder {folder} holds more than {MAX_FILES:,} files, which is the limit.")
    kinds = sorted({_kind(path) for path in found})
    if len(kinds) > 1 or not (kinds or may_be_empty):
        holds = (
            f"files of several kinds ({', '.join(kinds[:6])}). Name those to read"
            if found
            else "no file to read"
        )
        raise InputError(f"The folder {folder} holds {holds}.")
    names = list(
        dict.fromkeys(part.partition("=")[0] for path in found for part in path.parent.parts if "=" in part)
    )
    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return [
        (
            str(Path(folder, path)),
            dict.fromkeys(names) | ds.get_partition_keys(hive.parse(f"/{path.as_posix()}")),
        )
        for path in sorted(found, key=in_natural_order)
    ]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Unlike Arrow's listing, this can stop at the limit, and follows no link to a folder already read."""
    seen.add(folder.resolve())
    for log, kind in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is {kind} table, whose files may hold deleted rows. Export it to Parquet first."
            )
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir() and path.resolve() not in seen:
            yield from _walk(path, seen)
        elif path.is_file() and not path.name.lower().endswith(_UNFINISHED):
            yield path


def with_partitions(chunk: Chunk, partitions: Partitions) -> Chunk:
    for name, value in partitions.items():
        if chunk.table.num_columns and name not in chunk.table.column_names:
            chunk.table = chunk.table.append_column(
                name, pa.repeat(pa.scalar(value, pa.string()), len(chunk.table))
            )
            chunk.objects = None  # They lack this column.
    chunk.partitions = frozenset(partitions)
    return chunk


def _kind(path: Path) -> str:
    return Path(before_rotation(path.name).lower()).suffix or "no extension"


def before_rotation(name: str) -> str:
    """Return app.log for app.log.1, and for app.log-20260301.gz."""
    found = re.fullmatch(rf"(.+?\.[A-Za-z]\w*?){ROTATED}", name, re.IGNORECASE)
    return found[1] if found else re.sub(rf"(?=\.){ROTATED}$", "", name)


def in_natural_order(path: Path) -> list[int | str]:
    return [
        int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path.as_posix()))
    ]

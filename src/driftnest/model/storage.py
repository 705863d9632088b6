"""The saved format: a zip file of one JSON document and NumPy arrays. Loading runs no code."""

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from datetime import timedelta
from typing import IO, Any, TypeVar

import numpy as np

from driftnest.errors import ModelFileError

FORMAT = "driftnest-model"
FORMAT_VERSION = 1
_DOCUMENT = "model.json"

Record = TypeVar("Record", bound=type)
_records: dict[str, type] = {}


def saved(record: Record) -> Record:
    """Allow a dataclass or named tuple in saved files. Its name and its fields become part of the format."""
    if _records.setdefault(record.__name__, record).__module__ != record.__module__:
        raise TypeError(f"Two saved records are named {record.__name__}.")
    return record


def write_model(file: IO[bytes], algorithm: str, content: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": FORMAT_VERSION, "algorithm": algorithm}
    text = json.dumps({**document, "content": _encode(content, arrays)}, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so equal models give equal bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED, 1)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(file: IO[bytes], name: str, find_class: Callable[[str], Any]) -> Any:
    """Rebuild a model. ``find_class`` imports an algorithm, which registers its records."""
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError("unknown format")
            if document["version"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"{name} has format version {document['version']}, and this driftnest reads up to "
                    f"{FORMAT_VERSION}. Upgrade driftnest to open it."
                )
            if archive.testzip() is not None:
                raise ValueError("a checksum is wrong")
            return find_class(document["algorithm"])._restore(_decode(document["content"], archive))
    except ModelFileError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{name} is damaged, or is not a driftnest model ({error}).") from error


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if _records.get(type(value).__name__) is type(value):
        names = _field_names(value)
        return {
            "record": type(value).__name__,
            "fields": {name: _encode(getattr(value, name), arrays) for name in names},
        }
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


def _field_names(record: Any) -> list[str]:
    return list(getattr(record, "_fields", None) or (field.name for field in dataclasses.fields(record)))


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case list():
            return [_decode(item, archive) for item in value]
        case {"float": text}:
            return float(text)
        case {"array": number}:
            with archive.open(f"{number}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"record": record, "fields": fields}:
            return _records[record](**{name: _decode(item, archive) for name, item in fields.items()})
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"dict": pairs}:
            return dict(_decode(pairs, archive))
    return value

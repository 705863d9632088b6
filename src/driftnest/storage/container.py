"""The saved format: a zip file of one JSON document and the bytes of its arrays. Loading runs no code."""

import dataclasses
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from driftnest.errors import ModelFileError

FORMAT = "driftnest-model"
FORMAT_VERSION = 1
_DOCUMENT, _ARRAYS = "model.json", "arrays.bin"

Record = TypeVar("Record", bound=type)
_records: dict[str, type] = {}


def saved(record: Record) -> Record:
    """Allow a dataclass or named tuple in saved files. Its name and its fields become part of the format."""
    if _records.setdefault(record.__name__, record).__module__ != record.__module__:
        raise TypeError(f"Two saved records are named {record.__name__}.")
    return record


class _Parts(NamedTuple):
    """What a document refers to by number."""

    arrays: list[np.ndarray]
    models: list[Any]


def write_model(file: IO[bytes], algorithm: str, content: dict[str, Any]) -> None:
    """Models within the content become files of their own in the zip, so only one is encoded at a time."""
    parts = _Parts([], [])
    document = {"format": FORMAT, "version": FORMAT_VERSION, "algorithm": algorithm}
    document["content"] = _encode(content, parts)
    document["arrays"] = [[np.lib.format.dtype_to_descr(array.dtype), array.shape] for array in parts.arrays]
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so equal models give equal bytes.
        text = json.dumps(document, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED, 1)
        with archive.open(zipfile.ZipInfo(_ARRAYS), "w", force_zip64=True) as member:
            for array in parts.arrays:
                member.write(array.tobytes())
        for number, model in enumerate(parts.models):
            model.save(inner := io.BytesIO())
            archive.writestr(zipfile.ZipInfo(f"{number}.dn"), inner.getvalue())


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
            kind = find_class(document["algorithm"])
            models = [
                read_model(io.BytesIO(archive.read(f"{number}.dn")), name, find_class)
                for number in range(len(archive.namelist()) - 2)
            ]
            arrays = list(_split_arrays(archive.read(_ARRAYS), document["arrays"]))
            return kind._restore(_decode(document["content"], _Parts(arrays, models)))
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


def _split_arrays(data: bytes, layouts: list[Any]) -> Iterator[np.ndarray]:
    offset = 0
    for description, shape in layouts:
        fields = description if isinstance(description, str) else [tuple(field) for field in description]
        array = np.frombuffer(data, np.dtype(fields), math.prod(shape), offset)  # It refuses objects.
        offset += array.nbytes
        yield array.reshape(shape).copy()


def _encode(value: Any, parts: _Parts) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        parts.arrays.append(value)
        return {"array": len(parts.arrays) - 1}
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if _records.get(type(value).__name__) is type(value):
        names = _field_names(value)
        return {
            "record": type(value).__name__,
            "fields": {name: _encode(getattr(value, name), parts) for name in names},
        }
    if isinstance(value, list):
        return [_encode(item, parts) for item in value]
    if type(value) is tuple:
        return {"tuple": [_encode(item, parts) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_encode(key, parts), _encode(item, parts)] for key, item in value.items()]}
    if hasattr(value, "_restore"):
        parts.models.append(value)
        return {"model": len(parts.models) - 1}
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


def _field_names(record: Any) -> list[str]:
    return list(getattr(record, "_fields", None) or (field.name for field in dataclasses.fields(record)))


def _decode(value: Any, parts: _Parts) -> Any:
    match value:
        case list():
            return [_decode(item, parts) for item in value]
        case {"float": text}:
            return float(text)
        case {"array": number}:
            return parts.arrays[number]
        case {"model": number}:
            return parts.models[number]
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"record": record, "fields": fields}:
            return _records[record](**{name: _decode(item, parts) for name, item in fields.items()})
        case {"tuple": items}:
            return tuple(_decode(items, parts))
        case {"dict": pairs}:
            return dict(_decode(pairs, parts))
    return value

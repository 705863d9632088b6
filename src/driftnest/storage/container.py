"""A plain document as a zip file: one JSON text, the bytes of its arrays, and the documents within it."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

FORMAT = "driftnest-model"
_TEXT = "model.json"
_ARRAYS = "arrays.bin"
_SMALL_BYTES = 200_000
Place = tuple[int, int, int]  # A pack's number, and an offset and a length within it.


class Document(NamedTuple):
    version: int
    subject: str  # An algorithm's name, or else such as "keyed", "checkpoint" or "provisional pages".
    content: Any  # JSON values, arrays and parts.


class Part:
    """A document within another. It is made or read only on demand, so one at a time is in memory."""

    def __init__(self, document: Callable[[], Document]) -> None:
        self.document = document


def write_document(file: IO[bytes], document: Document) -> None:
    arrays: list[np.ndarray] = []
    parts: list[Part] = []

    def refer(value: Any) -> dict[str, int]:
        tag, items = ("array", arrays) if isinstance(value, np.ndarray) else ("model", parts)
        items.append(value)
        return {tag: len(items) - 1}

    content = json.dumps(document.content, allow_nan=False, default=refer, separators=(",", ":"))
    layouts = [[np.lib.format.dtype_to_descr(array.dtype), array.shape] for array in arrays]
    head = {"format": FORMAT, "version": document.version, "algorithm": document.subject, "arrays": layouts}
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so equal models give equal bytes.
        text = f'{json.dumps(head)[:-1]}, "content": {content}}}'
        archive.writestr(zipfile.ZipInfo(_TEXT), text, zipfile.ZIP_DEFLATED, 1)
        _write_arrays(archive, arrays)
        for number, part in enumerate(parts):
            inner = io.BytesIO()
            write_document(inner, part.document())
            archive.writestr(zipfile.ZipInfo(f"{number}.dn"), inner.getvalue())


def _write_arrays(archive: zipfile.ZipFile, arrays: list[np.ndarray]) -> None:
    """A young model's arrays are mostly empty. Others would shrink little, and slowly."""
    if sum(array.nbytes for array in arrays) < _SMALL_BYTES:
        data = b"".join(array.tobytes() for array in arrays)
        is_sparse = 2 * int(np.count_nonzero(np.frombuffer(data, np.uint8))) < len(data)
        return archive.writestr(zipfile.ZipInfo(_ARRAYS), data, zipfile.ZIP_DEFLATED * is_sparse, 1)
    with archive.open(zipfile.ZipInfo(_ARRAYS), "w", force_zip64=True) as member:
        for array in arrays:
            member.write(array.tobytes())
    return None


def read_document(file: IO[bytes], fetch: Callable[[Place], bytes] | None = None) -> Document:
    """The file must stay open until the parts have been read. ``fetch`` gets those that lie in a pack."""
    archive = zipfile.ZipFile(file)
    head = json.loads(archive.read(_TEXT))
    if head["format"] != FORMAT:
        raise ValueError("unknown format")
    arrays = dict(enumerate(_split_arrays(archive.read(_ARRAYS), head["arrays"])))

    def read_part(number: int) -> Document:
        return read_document(io.BytesIO(archive.read(f"{number}.dn")), fetch)

    def resolve(value: Any) -> Any:
        if type(value) is list:
            return list(map(resolve, value))
        if type(value) is not dict:
            return value
        if value.keys() == {"array"}:
            return arrays.pop(value["array"])  # No two fields may share one.
        if value.keys() == {"model"}:
            return Part(partial(read_part, value["model"]))
        if value.keys() == {"packed"} and fetch:
            return Part(lambda: read_document(io.BytesIO(fetch(tuple(value["packed"])))))
        return {name: resolve(item) for name, item in value.items()}

    return Document(head["version"], head["algorithm"], resolve(head["content"]))


def _split_arrays(data: bytes, layouts: list[Any]) -> Iterator[np.ndarray]:
    offset = 0
    for description, shape in layouts:
        fields = description if isinstance(description, str) else [tuple(field) for field in description]
        array = np.frombuffer(data, np.dtype(fields), math.prod(shape), offset)  # It refuses objects.
        offset += array.nbytes
        yield array.reshape(shape).copy()

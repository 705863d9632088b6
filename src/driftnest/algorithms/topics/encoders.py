"""Turn what users pass into rows of two objects: a text to show, and its content."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.algorithms.topics.logs.masks import from_bytes
from driftnest.algorithms.topics.logs.prefixes import masked_record
from driftnest.algorithms.topics.terms import terms_of
from driftnest.errors import InputError, RowError
from driftnest.kernels.columns import unit_vectors
from driftnest.model.validation import as_rows
from driftnest.table.frames import is_frame
from driftnest.table.limits import MAX_VALUE

MAX_CHARACTERS = 5000  # The rest of a text is not read.
WORDS = "words"
LOG = "log"
FUNCTION = "function"
Encode = Callable[[list[str]], Any]


def encoded(X: Any, encoder: str | Callable[[], Encode]) -> np.ndarray:
    """A content is a masked line, a mapping of terms to weights, or a unit vector."""
    texts = _texts(X)
    if texts is None:
        if encoder == LOG:
            raise InputError("The log encoder takes lines of text.")
        contents = _contents(X)
        texts = [""] * len(contents)
    elif encoder == LOG:
        texts = [from_bytes(text) if text.startswith("[") else text for text in texts]
        contents = list(map(masked_record, texts))
    elif isinstance(encoder, str):
        contents = list(map(terms_of, texts))
    else:
        contents = _contents(encoder()(texts)) if texts else []
        if len(contents) != len(texts):
            raise InputError(f"The encoder gave {len(contents)} rows for {len(texts)} texts.")
        contents = [
            each if text.strip() else _nothing_like(each) for text, each in zip(texts, contents, strict=True)
        ]
    return as_pairs(texts, contents)


def as_pairs(texts: list[str], contents: list[Any]) -> np.ndarray:
    return np.column_stack([np.fromiter(each, object, len(each)) for each in (texts, contents)])


def _texts(X: Any) -> list[str] | None:
    """Return None for a matrix. A missing text is an empty one."""
    if isinstance(X, str | bytes):
        raise InputError("X must be a sequence of texts, not one text.")
    if is_frame(X):
        import narwhals.stable.v2 as nw

        frame = nw.from_native(pa.table(X) if isinstance(X, pa.RecordBatch) else X, eager_only=True)
        if len(frame.columns) != 1 or frame.schema.dtypes()[0].is_numeric():
            return None
        X = frame[frame.columns[0]].to_list()
    if _is_sparse(X) or getattr(X, "ndim", 1) != 1:
        return None
    items = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
    if set(map(type, items)) <= {str}:
        return (
            items
            if max(map(len, items), default=0) <= MAX_CHARACTERS
            else [text[:MAX_CHARACTERS] for text in items]
        )
    if np.ndim(items[0]) == 1:
        return None
    for row, item in enumerate(items):
        if not isinstance(item, str | None) and str(item) not in ("nan", "<NA>"):
            raise RowError(f"a text must be a string; got {type(item).__name__}.", row)
    return [str(item[:MAX_CHARACTERS]) if isinstance(item, str) else "" for item in items]


def _contents(X: Any) -> list[Any]:
    if not _is_sparse(X):
        return list(unit_vectors(as_rows(X)[0]).astype(np.float32))
    from scipy import sparse

    matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    bad = np.flatnonzero(~(abs(matrix.data) <= MAX_VALUE))
    if len(bad):
        raise RowError(
            "a value is missing or infinite.", int(np.searchsorted(matrix.indptr, bad[0], "right")) - 1
        )
    terms = list(map(str, matrix.indices.tolist()))
    values = matrix.data.tolist()
    ends = matrix.indptr.tolist()
    return [dict(zip(terms[start:stop], values[start:stop], strict=True)) for start, stop in pairwise(ends)]


def _is_sparse(X: Any) -> bool:
    """Unlike SciPy's own test, this needs no import."""
    return hasattr(X, "tocsr")


def _nothing_like(content: Any) -> Any:
    return {} if isinstance(content, dict) else content * 0

"""Whole input rows, kept to show what a cluster or an alert is about.

The alert log and the report keep them *packed*: cut to a bounded size, as one text of names and cells.
"""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.io.outputs.json_text import JSON_NUMBER, json_record
from driftnest.kernels.arrays import Ints
from driftnest.model.learner import Learner
from driftnest.monitor.alert import Alert
from driftnest.monitor.constants import BLOCK_ROWS
from driftnest.pipeline.batch import Batch, LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.storage.files import blamed_on
from driftnest.storage.kinds import Many, Map, Row, real
from driftnest.storage.values import ID, TEXT
from driftnest.table.cells.plain_types import python_rows
from driftnest.table.cells.widening import concatenated
from driftnest.table.encoding import Encoding

N_EXAMPLES = 3
MAX_CELL_CHARACTERS = 1000
MOST_COLUMNS = 200
MOST_CHARACTERS = 4000
_SEPARATOR = "\x1f"
_RECENT_CELLS = 200_000  # With keys, an alert's rows lie among those of other keys.
_ROWS_BACK = 5 * BLOCK_ROWS  # A record of a log may have several lines.
_MOST_PIECES = 32
_KEY = "typical_rows"
_TYPICAL_ROWS = Map(ID, Many(Row(real(0, 1), TEXT)))  # Each with its outlier score, and as JSON.


def whole_rows(table: pa.Table, indices: Any, numeric: frozenset[str]) -> list[dict[str, Any]]:
    rows = [python_rows(table.slice(index, 1))[0] for index in indices]
    return [{name: _shown(cell, name in numeric) for name, cell in row.items()} for row in rows]


def _shown(cell: Any, is_numeric: bool) -> Any:
    if isinstance(cell, int | float | None):
        return cell
    text = str(cell)
    if len(text) > MAX_CELL_CHARACTERS:
        return text[:MAX_CELL_CHARACTERS] + "…"
    return json.loads(text) if is_numeric and re.fullmatch(JSON_NUMBER, text.strip()) else cell


def packed_rows(table: pa.Table, indices: list[int], encoding: Encoding) -> list[str]:
    shown = table.select(_in_order(table.column_names, encoding))
    return [packed_row(row, encoding) for row in whole_rows(shown, indices, frozenset())]


def packed_row(row: dict[str, Any], encoding: Encoding) -> str:
    names = list(row)
    pairs = [(names[index], _cell(row[names[index]])) for index in _in_order(names, encoding)]
    texts = _fitted([text for pair in pairs for text in pair], MOST_CHARACTERS)
    return _SEPARATOR.join(text.replace(_SEPARATOR, " ") for text in texts)


def unpacked_row(text: str, n_characters: int) -> tuple[list[str], list[str]]:
    """Return the names and the cells."""
    texts = text.split(_SEPARATOR)
    return texts[:-1:2], _fitted(texts[1::2], n_characters)


def shortened(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _in_order(names: list[str], encoding: Encoding) -> list[int]:
    """The columns that are not features come first, since the rest of the page never shows them."""
    features = {column.name for column in encoding.features}
    return sorted(range(len(names)), key=lambda index: names[index] in features)[:MOST_COLUMNS]


def _cell(value: Any) -> str:
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else str(np.float32(value))
    return "" if value is None else str(value)


def _fitted(texts: list[str], n_characters: int) -> list[str]:
    """Shorten the longest texts until all fit."""
    length = n_characters
    while length > 24 and sum(min(len(text), length) for text in texts) > n_characters:
        length = length * 3 // 4
    return [shortened(text, length) for text in texts]


class TypicalRows(Observer):
    """Keeps the rows with the lowest outlier scores of each id, in its model's metadata."""

    def __init__(self, numeric: frozenset[str], learner: Learner) -> None:
        self.numeric = numeric
        for metadata in (
            model.metadata_ for model in learner.models.grown.values() if _KEY in model.metadata_
        ):
            with blamed_on("The model"):  # Metadata may hold anything, so loading has not checked it.
                checked = _TYPICAL_ROWS.load(_TYPICAL_ROWS.dump(metadata[_KEY]))
            metadata[_KEY] = {cluster: list(map(list, best)) for cluster, best in checked.items()}

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        batch = labeled.batch
        if not batch or labeler.mode == "predict":
            return
        learner = labeler.learner
        newcomers = []
        for key, indices in learner.models.rows_by_model(batch.keys, len(batch)).items():
            if labeled.labels[indices].max() < 0:
                continue
            kept = learner.models.metadata_of(key).setdefault(_KEY, {})
            for index in _least_strange(labeled, indices, kept).tolist():
                best = kept.setdefault(int(labeled.labels[index]), [])
                score = float(labeled.scores[index])
                if len(best) < N_EXAMPLES or score < best[-1][0]:
                    example: list[Any] = [score, ""]
                    newcomers.append((index, example))
                    best[:] = sorted([*best, example], key=lambda each: each[0])[:N_EXAMPLES]
            _forget_with_the_catalog(kept, learner, key)
        if newcomers:
            rows = whole_rows(batch.table, [index for index, _ in newcomers], self.numeric)
            for (_, example), row in zip(newcomers, rows, strict=True):
                example[1] = json_record(row)


def typical_rows(metadata: dict[str, Any], cluster: int) -> list[dict[str, Any]]:
    return [json.loads(text) for _, text in metadata.get(_KEY, {}).get(cluster, ())]


def _least_strange(labeled: LabeledBatch, indices: Ints, kept: dict[int, list[Any]]) -> Ints:
    """Return the best few rows of each id. Nearly all others fail one comparison, and are never sorted."""
    labels = labeled.labels[indices]
    scores = labeled.scores[indices]
    full = sorted(cluster for cluster, best in kept.items() if len(best) == N_EXAMPLES)
    ids = np.array([*full, -2])
    bars = np.array([*(kept[cluster][-1][0] for cluster in full), 0])
    slots = np.searchsorted(ids[:-1], labels)
    hopeful = np.flatnonzero((labels >= 0) & ((ids[slots] != labels) | (scores < bars[slots])))
    order = hopeful[np.lexsort((scores[hopeful], labels[hopeful]))]
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return indices[order[ranks < N_EXAMPLES]]


def _forget_with_the_catalog(kept: dict[int, Any], learner: Learner, key: str | None) -> None:
    if key not in learner.models:
        return
    stream = learner.models[key].stream_
    if len(kept) <= len(stream.catalog.lives) + 20:
        return
    known = set(stream.catalog.lives["id"].tolist())
    for cluster in kept.keys() - known:
        if cluster < stream.tracker.ids.next_id:
            del kept[cluster]


class RecentRows:
    """The rows before the current batch, as far back as an alert's examples are looked for."""

    def __init__(self, state: dict[str, Any] | None, numeric: frozenset[str]) -> None:
        self.numeric = numeric
        self.reach = _RECENT_CELLS
        self.n_earlier = 0
        self.table = state["table"] if state else pa.table({})
        self.keys = state["keys"] if state else pa.table({})

    def add(self, batch: Batch, n_rows_behind: int) -> None:
        is_keyed = "keys" in batch.extras.column_names
        self.reach = _ROWS_BACK + n_rows_behind
        if is_keyed:
            self.reach = max(self.reach, _RECENT_CELLS // batch.table.num_columns)
        self.n_earlier = min(len(self.table), self.reach)
        self.table = self._extended(self.table, batch.table)
        if is_keyed:
            self.keys = self._extended(self.keys, batch.extras.select(["keys"]))

    def examples(self, alert: Alert, index: int) -> list[dict[str, Any]]:
        """``index`` is that of the row that raised the alert, in the batch that was last added."""
        last = self.n_earlier + index if index >= 0 else len(self.table) - 1
        first = max(last - self.reach, 0)
        of_the_key = np.arange(first, last + 1)
        if alert.key is not None:
            of_the_key = of_the_key[pc.equal(self.keys["keys"][first : last + 1], alert.key).to_numpy()]
        ages = [alert.raised_row - row for row in alert.example_rows]
        chosen = [int(of_the_key[-1 - age]) for age in ages if age < len(of_the_key)]
        return whole_rows(self.table, chosen, self.numeric)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name)[-self.reach :] for name in ("table", "keys")}

    def _extended(self, old: pa.Table, new: pa.Table) -> pa.Table:
        old = old[-self.reach :]
        if len(old) and old.column(0).num_chunks > _MOST_PIECES:
            old = old.combine_chunks()
        return concatenated([old, new]) if len(old) else new

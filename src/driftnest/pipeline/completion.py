"""The features that depend on earlier rows: codes of categories, and filled values.

What they remember is kept with each model, so one key's rows never affect another's.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.categories import Categories
from driftnest.pipeline.features import Encoding
from driftnest.pipeline.parsing import cells_of


class Completion:
    """Completes the rows of one batch."""

    def __init__(self, encoding: Encoding, table: pa.Table, may_learn: bool) -> None:
        spans, self.may_learn = list(encoding.spans()), may_learn
        self.categories = [
            (column.name, span, Categories(cells_of(table, column.name, "The input")))
            for column, span in spans
            if column.kind == "category"
        ]
        self.carried = [(column, span.start) for column, span in spans if column.fills_with_previous]

    def __call__(self, memory: dict[str, Any], rows: Floats, places: Ints | slice) -> None:
        for name, span, cells in self.categories:
            named = memory.setdefault("categories", {}).setdefault(name, [])
            rows[:, span] = cells.encode(places, named, self.may_learn)
        for column, feature in self.carried:
            previous = memory.setdefault("previous", {})
            values = np.append(previous.get(column.name, column.feature_value(column.fill)), rows[:, feature])
            latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
            rows[:, feature] = values[latest[1:]]
            previous[column.name] = float(values[latest[-1]])

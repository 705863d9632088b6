"""What the driver tells each executor about a keyed query."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftnest.integrations.spark.columns import matrix_of
from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.outputs.names import Notes

NO_SEQUENCE = -(2**63)  # A null would turn the whole column into floats.


@dataclass(frozen=True, kw_only=True)
class Job:
    template: StreamClusterer
    features: list[str]
    plain_features: list[str]  # Their columns, or none if they come as `vector`.
    passed: list[str]  # The columns that pass through.
    is_timed: bool
    skips_bad_rows: bool
    max_idle: float | None
    has_alerts: bool
    notes: Notes | None
    fleet: bytes | None = None  # A saved model to apply, in place of the template.

    @property
    def tie_breakers(self) -> list[str]:
        """Of rows with one number, every attempt at a batch must learn the same one."""
        return self.plain_features or ["vector"]

    def rows_of(self, table: pa.Table, width: int | None) -> Floats:
        if not self.plain_features:
            return matrix_of(table["vector"], width)
        return np.column_stack(
            [table[name].cast(pa.float64(), safe=False).to_numpy() for name in self.plain_features]
        )

    def in_order(self, table: pa.Table) -> pa.Table:
        sequences = table["sequence"].to_numpy()
        order = sequences.argsort(kind="stable")
        if (np.diff(sequences[order]) == 0).any():
            order = np.lexsort([*self.rows_of(table, None).T[::-1], sequences])
        return table.take(order)

"""Find where a key's earlier rows lie in the input, among other keys' rows and skipped ones."""

from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Floats

_KEPT_ROWS = 100_000  # Beside the latest batch.


class Trail:
    """The positions and the keys of the latest rows."""

    def __init__(self) -> None:
        self._batches: deque[tuple[Floats, pa.ChunkedArray | None]] = deque()
        self._n_rows = 0

    def add(self, positions: Floats, keys: pa.ChunkedArray | None) -> None:
        if not len(positions):
            return
        while self._batches and self._n_rows - len(self._batches[0][0]) >= _KEPT_ROWS:
            self._n_rows -= len(self._batches.popleft()[0])
        self._batches.append((positions, keys))
        self._n_rows += len(positions)

    def position_of(self, key: str | None, n_back: int, n_later: int, default: float) -> float:
        """Go back so many of a key's rows from its last one, without the ``n_later`` latest rows of all.

        Beyond the rows that are kept, the key is taken to have had the same pace.
        """
        found = np.empty(0)
        for positions, keys in reversed(self._batches):
            earlier = positions[: len(positions) - n_later]
            n_later = 0
            if key is not None and keys is not None:
                is_own = pc.equal(keys[: len(earlier)].cast(pa.string()), key)
                earlier = earlier[is_own.to_numpy()]
            found = np.append(earlier, found)
            if len(found) > n_back:
                return float(found[-1 - n_back])
        if len(found) < 2:
            return default
        return float(found[-1] - n_back * (found[-1] - found[0]) / (len(found) - 1))

"""Categories as a fixed number of features, with any two categories about 1 apart.

The first categories to appear get a feature each. Later ones share a few more, each with a pattern
of signs from a hash of its name. So a new category can appear at any time.
"""

import hashlib

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.table.cells.csv_text import trimmed
from driftnest.table.columns import folded

N_NAMED = 12
N_SHARED = 8
WIDTH = N_NAMED + N_SHARED
# The codes are unit vectors. This weight puts two different ones at distance 1.
WEIGHT = 0.5**0.5


class Categories:
    """One column of a batch. Case and padding do not count, and a missing value is a category too."""

    def __init__(self, values: pa.ChunkedArray) -> None:
        encoded = trimmed(values).dictionary_encode()
        self.numbers = encoded.indices.to_numpy()
        self.names = encoded.dictionary.to_pylist()

    def encode(self, places: Ints | slice, named: list[str], may_add: bool) -> Floats:
        """Return the codes of some rows. New categories join ``named`` while it has room."""
        present, first, numbers = np.unique(self.numbers[places], return_index=True, return_inverse=True)
        codes = np.zeros((len(present), WIDTH))
        keys = [folded(name) for name in named]
        for place in first.argsort().tolist():
            name = self.names[present[place]]
            key = folded(name)
            if key not in keys and may_add and len(named) < N_NAMED:
                named.append(name)
                keys.append(key)
            if key in keys:
                codes[place, keys.index(key)] = 1.0
            else:
                bits = np.unpackbits(
                    np.frombuffer(hashlib.blake2b(key.encode(), digest_size=1).digest(), np.uint8)
                )
                codes[place, N_NAMED:] = (2.0 * bits - 1) / np.sqrt(N_SHARED)
        return codes[numbers]

"""Categories as a fixed number of features, with any two categories about 1 apart.

The first categories to appear get a feature each. Later ones share a few more, each with a pattern
of signs from a hash of its name. So a new category can appear at any time.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Floats

N_NAMED = 12
N_SHARED = 8
WIDTH = N_NAMED + N_SHARED
# The codes are unit vectors. This weight puts two different ones at distance 1.
WEIGHT = 0.5**0.5


def encode_categories(values: pa.ChunkedArray, named: list[str], may_add: bool) -> Floats:
    """Return the codes, ignoring case and padding. New categories join ``named`` while it has room."""
    text = pc.utf8_trim_whitespace(pc.fill_null(values.cast(pa.string()), ""))
    encoded = text.combine_chunks().dictionary_encode()
    codes = np.zeros((len(encoded.dictionary), WIDTH))
    keys = [name.casefold() for name in named]
    for code, category in zip(codes, encoded.dictionary.to_pylist(), strict=True):
        key = category.casefold()
        if key not in keys and may_add and len(named) < N_NAMED:
            named.append(category)
            keys.append(key)
        if key in keys:
            code[keys.index(key)] = 1.0
        else:
            bits = np.unpackbits(
                np.frombuffer(hashlib.blake2b(key.encode(), digest_size=1).digest(), np.uint8)
            )
            code[N_NAMED:] = (2.0 * bits - 1) / np.sqrt(N_SHARED)
    return codes[encoded.indices.to_numpy()]

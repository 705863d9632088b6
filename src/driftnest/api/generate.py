"""Write a generated stream to a file."""

import os

import pyarrow as pa

from driftnest.datasets import GeneratedStream
from driftnest.io.sink import Rows
from driftnest.io.sinks import open_sink


def write_stream(stream: GeneratedStream, path: str | os.PathLike[str]) -> None:
    """Write the features as x1, x2, ..., and the true cluster as `label`."""
    sink = open_sink(os.fspath(path))
    try:
        for rows, labels in stream.batches(max(1, 500_000 // stream.n_features)):
            names = [f"x{number}" for number in range(1, stream.n_features + 1)]
            sink.write(Rows(pa.table([*rows.T, labels], names=[*names, "label"])))
        sink.close()
    finally:
        sink.release()

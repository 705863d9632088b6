"""The papers' public data sets. Each is downloaded once, checked, and kept with scikit-learn's."""

import hashlib
import io
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.atomic import atomic_write
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints

# The streams of Souza, Silva, Gama and Batista (2015), from a copy that has a fixed address.
_STREAMS = (
    "https://raw.githubusercontent.com/raulsenaferreira/AMANDA/75dae5ed81ee1d1cc2eabec6d85a81f9a9541f96"
)
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
# Name -> address, columns, and the SHA-256 of the values as float64, which line endings cannot change.
_DOWNLOADS = {
    "1cdt": (
        f"{_STREAMS}/data/sinthetic/1CDT.txt",
        range(3),
        "44ad08a17bcefd8de2afe94ba7f8adb7f7793898b929d2c6f8a0600cdeee5779",
    ),
    "2cht": (
        f"{_STREAMS}/data/sinthetic/2CHT.txt",
        range(3),
        "1d98ca690592759146a493b82ae6685db5db16170b158b3e0b88f19161d1f41e",
    ),
    "4cr": (
        f"{_STREAMS}/data/sinthetic/4CR.txt",
        range(3),
        "8318c8aa2d568acc848ea5a4c183fb471b0ff6b0e1abe2ed835c03dbe408d7ae",
    ),
    "4ce1cf": (
        f"{_STREAMS}/data/sinthetic/4CE1CF.txt",
        range(3),
        "026aab1d590fe77f30a9a5389254fe5eca16649aaa1cec3c05ec40a0d9fe9ef1",
    ),
    "zoo": (
        f"{_UCI}/zoo/zoo.data",
        range(1, 18),
        "78d6dfff32ca22b54afca4a4ef4d64bddfd31ea34d272b66a7506db4e615ad58",
    ),
}
_IN_SCIKIT_LEARN = {
    "iris": "load_iris",
    "wine": "load_wine",
    "kddcup99": "fetch_kddcup99",
    "covertype": "fetch_covtype",
}


def load(
    name: str, *, data_dir: str | os.PathLike[str] | None = None, scaled: bool = True
) -> tuple[Floats, Ints]:
    """Return a data set's rows and classes, in the source's order. Text is numbered by first appearance.

    Parameters
    ----------
    name : 1cdt, 2cht, 4cr, 4ce1cf, kddcup99, covertype, iris, wine or zoo.
    data_dir : A folder to read in place of any download. It holds NAME.parquet, with the class in `label`.
    scaled : Whether to scale each feature to [0, 1], as the papers do.
    """
    name = name.strip().lower()
    columns = _read_folder(name, Path(data_dir)) if data_dir is not None else _fetch(name)
    features = [_numbered(column) if pa.types.is_string(column.type) else column for column in columns[:-1]]
    rows = np.column_stack(features).astype(np.float64)
    return scaled_to_unit(rows) if scaled else rows, _numbered(columns[-1])


def scaled_to_unit(rows: Floats) -> Floats:
    spans = np.ptp(rows, axis=0)
    return (rows - rows.min(axis=0)) / np.where(spans > 0, spans, 1)


def _numbered(column: pa.Array) -> Ints:
    return column.dictionary_encode().indices.to_numpy().astype(np.int64)


def _read_folder(name: str, folder: Path) -> list[pa.Array]:
    try:
        table = pq.read_table(folder / f"{name}.parquet")
        names = [column for column in table.column_names if column not in ("label", "animal_name")]
        columns = [table[column].combine_chunks() for column in (*names, "label")]
    except (OSError, KeyError, pa.ArrowInvalid):
        raise InputError(f"{folder} has no readable {name}.parquet with a column named label.") from None
    return [
        column.cast(pa.string()) if pa.types.is_large_string(column.type) else column for column in columns
    ]


def _fetch(name: str) -> list[pa.Array]:
    from sklearn import datasets

    try:
        if name in _DOWNLOADS:
            return list(map(pa.array, _download(name, Path(datasets.get_data_home(), "driftnest")).T))
        if name not in _IN_SCIKIT_LEARN:
            raise InputError(
                f"There is no data set {name!r}. Choose from {', '.join(_DOWNLOADS | _IN_SCIKIT_LEARN)}."
            )
        rows, classes = getattr(datasets, _IN_SCIKIT_LEARN[name])(return_X_y=True)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"{name} could not be downloaded ({error}). To work offline, give --data-dir."
        ) from error
    columns = map(pa.array, (*rows.T, classes))
    return [column.cast(pa.string()) if pa.types.is_binary(column.type) else column for column in columns]


def _download(name: str, cache: Path) -> Floats:
    address, columns, checksum = _DOWNLOADS[name]

    def checked(data: bytes) -> Floats | None:
        try:
            values = np.loadtxt(io.BytesIO(data), "<f8", delimiter=",", usecols=columns)
        except ValueError:
            return None
        return values if hashlib.sha256(values.tobytes()).hexdigest() == checksum else None

    path = cache / f"{name}.csv"
    if path.exists() and (values := checked(path.read_bytes())) is not None:
        return values
    with urllib.request.urlopen(address, timeout=60) as response:
        data = response.read()
    values = checked(data)
    if values is None:
        raise OSError(f"{address} does not hold the expected values")
    cache.mkdir(exist_ok=True)
    with atomic_write(path) as file:
        file.write(data)
    return values

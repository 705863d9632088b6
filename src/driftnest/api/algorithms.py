"""Find an algorithm by name, importing only that one."""

import os
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from driftnest.errors import InputError

if TYPE_CHECKING:
    from driftnest.model.estimator import StreamClusterer

CLASS_NAMES = {
    "auto": "AutoStream",
    "acsc": "ACSC",
    "cndenstream": "CNDenStream",
    "denstream": "DenStream",
    "clustream": "CluStream",
    "clustree": "ClusTree",
}
DEFAULT_ALGORITHM = "auto"


def estimator_class(name: str) -> Any:
    key = name.strip().lower()
    class_name = next((known for known in CLASS_NAMES.values() if known.lower() == key), CLASS_NAMES.get(key))
    if not class_name:
        raise InputError(f"There is no algorithm {name!r}. Choose from {', '.join(CLASS_NAMES)}.")
    return getattr(import_module(f"driftnest.algorithms.{class_name.lower()}.estimator"), class_name)


def load(file: str | os.PathLike[str] | IO[bytes]) -> "StreamClusterer":
    """Open a model that `save` wrote. It continues exactly where the saved one stood."""
    from driftnest.model.storage import read_model

    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as opened:
            return read_model(opened, str(file), estimator_class)
    return read_model(file, "The file", estimator_class)

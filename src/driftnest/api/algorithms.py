"""Find an algorithm by name, importing only that one."""

import os
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from driftnest.errors import InputError

# The algorithms that take numbers. The class `Name` is in `algorithms/name/estimator.py`.
CLASS_NAMES = {
    "auto": "AutoStream",
    "acsc": "ACSC",
    "cndenstream": "CNDenStream",
    "denstream": "DenStream",
    "clustream": "CluStream",
    "clustree": "ClusTree",
}
DEFAULT_ALGORITHM = "auto"
TEXT_ALGORITHM = "topics"


def module_of(name: str) -> str:
    return f"driftnest.algorithms.{CLASS_NAMES.get(name, name).lower()}.estimator"


def estimator_class(name: str) -> Any:
    key = name.strip().lower()
    if key in (TEXT_ALGORITHM, "topicstream"):
        return import_module(module_of(TEXT_ALGORITHM)).TopicStream
    class_name = next((known for known in CLASS_NAMES.values() if known.lower() == key), CLASS_NAMES.get(key))
    if not class_name:
        raise InputError(f"There is no algorithm {name!r}. Choose from {', '.join(CLASS_NAMES)}, topics.")
    return getattr(import_module(module_of(class_name)), class_name)


def load(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Open a model that `save` wrote, or the model in a checkpoint's folder.

    It continues exactly where the saved one stood.
    """
    from driftnest.pipeline.checkpoint import Checkpoint

    found = read_saved(file)
    return found.model if isinstance(found, Checkpoint) else found


def read_saved(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    from driftnest.pipeline.checkpoint import FILE_NAME
    from driftnest.storage.files import read
    from driftnest.storage.packs import packs_in

    if not isinstance(file, str | os.PathLike):
        return _checked(read(file, "The file", _saved_class), "The file")
    path = Path(file, FILE_NAME) if Path(file).is_dir() else Path(file)
    with path.open("rb") as opened, packs_in(path.parent) as fetch:
        return _checked(read(opened, str(path), _saved_class, fetch), str(path))


def _checked(saved: Any, name: str) -> Any:
    """Check the states of a checkpoint's observers, before any output is touched."""
    from driftnest.pipeline.checkpoint import Checkpoint

    if isinstance(saved, Checkpoint):
        from driftnest.api.observers import OBSERVER_STATES
        from driftnest.storage.files import blamed_on

        with blamed_on(name):
            saved.check_observers(OBSERVER_STATES)
    return saved


def _saved_class(name: str) -> Any:
    from driftnest.model.fleet.estimator import FleetClusterer
    from driftnest.model.keyed.estimator import KeyedClusterer
    from driftnest.pipeline.checkpoint import Checkpoint

    return {"keyed": KeyedClusterer, "fleet": FleetClusterer, "checkpoint": Checkpoint}.get(
        name
    ) or estimator_class(name)

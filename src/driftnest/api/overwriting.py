"""Refuse a run that would write over a file that it reads, or write one file twice."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from driftnest.errors import InputError

_STANDARD = "-"


def refuse_overwriting(read: Iterable[str | Path | None], written: Iterable[str | Path | None]) -> None:
    """A folder stands for all that is in it, and - for the file behind standard input or output."""
    sources = [str(path) for path in read if path]
    folders = [Path(path).resolve() for path in sources if path != _STANDARD and Path(path).is_dir()]
    taken = {_identity(path, sys.stdin) for path in sources}
    for path in (str(path) for path in written if path and "://" not in str(path)):
        identity = _identity(path, sys.stdout)
        if identity and identity in taken:
            name = "Standard output" if path == _STANDARD else path
            raise InputError(f"{name} is also an input or another output. Choose another name.")
        if path != _STANDARD and any(Path(path).resolve().is_relative_to(folder) for folder in folders):
            raise InputError(f"{path} lies in an input folder, so it would be read. Choose another place.")
        taken.add(identity)


def _identity(path: str, standard: IO[Any]) -> object:
    """Links share an identity. A terminal, a pipe or a device has none, since writing destroys nothing."""
    try:
        status = os.fstat(standard.fileno()) if path == _STANDARD else Path(path).stat()
    except (OSError, ValueError, AttributeError):
        return None if path == _STANDARD else Path(path).resolve()
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None

"""Replace a file all at once, so that a crash leaves the old content or the new."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PAUSES = 0.05, 0.2, 0.5, 1.0


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    mode = 0o600 if target.exists() else 0o666  # Nobody may read it before it has the old file's permissions.
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            sync(file.fileno())
        replace(temporary, target)
        sync_folder(target.parent)
    except OSError as error:
        if error.filename == str(temporary):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def replace(new: Path, target: Path) -> None:
    """Keep the target's permissions and, if allowed, its owner. Windows refuses while a reader holds it."""
    with suppress(FileNotFoundError):
        if sys.platform != "win32":
            with suppress(PermissionError):
                os.chown(new, target.stat().st_uid, target.stat().st_gid)
        shutil.copymode(target, new)
    for pause in _PAUSES:
        with suppress(PermissionError):
            new.replace(target)
            return
        time.sleep(pause)
    new.replace(target)


def sync(handle: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Not every file system there can do better."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
            return
    os.fsync(handle)


def sync_folder(folder: Path) -> None:
    """Make a new name survive a power cut, where the system allows it."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            sync(handle)
        finally:
            os.close(handle)

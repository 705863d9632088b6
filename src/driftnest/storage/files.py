"""Write the current format, and read any format."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from driftnest.atomic import atomic_write
from driftnest.errors import ModelFileError
from driftnest.storage.container import Document, Place, read_document, write_document
from driftnest.storage.kinds import Scope

# Each takes a document of one version, from 1 on, and returns one of the next. It is imported on need.
UPGRADES = ["from_format_1", "from_format_2", "from_format_3"]
FORMAT_VERSION = len(UPGRADES) + 1
File = str | os.PathLike[str] | IO[bytes]
_OF_THE_ZIP = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_OF_THE_CONTENT = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


def write(file: File, document: Document) -> None:
    """A path is replaced atomically."""
    if isinstance(file, str | os.PathLike):
        with atomic_write(Path(file)) as opened:
            return write_document(opened, document)
    return write_document(file, document)


def read(
    file: IO[bytes],
    name: str,
    find_class: Callable[[str], Any],
    fetch: Callable[[Place], bytes] | None = None,
) -> Any:
    """``find_class`` gives the class for a document's subject. Its `from_content` builds the object."""

    def build(document: Document) -> Any:
        if document.version > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format version {document.version}, and this driftnest reads up to "
                f"{FORMAT_VERSION}. Upgrade driftnest to open it."
            )
        for upgrade in UPGRADES[range(1, FORMAT_VERSION + 1).index(document.version) :]:
            document = getattr(import_module(f"driftnest.storage.{upgrade}"), upgrade)(document)
        return find_class(document.subject).from_content(document.content, Scope(build))

    with blamed_on(name):
        return build(read_document(file, fetch))


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except (*_OF_THE_ZIP, *_OF_THE_CONTENT) as error:
        raise ModelFileError(f"{name} is damaged, or is not a driftnest model ({error}).") from error

"""The models of many keys, in a file beside a checkpoint. A commit appends only those that have changed."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from driftnest.atomic import sync, sync_folder
from driftnest.storage.container import Place, write_document
from driftnest.storage.kinds import require

_NAME = "keys-{}.bin"
_MOST_GROWTH = 3


class Pack:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._number = 0
        self._size = 0
        self._places: dict[str, Place] = {}

    def store(self, models: Mapping[str, Any], changed: Collection[str]) -> dict[str, Any]:
        """Return what stands for each model in a document. A pack that is mostly stale is begun anew."""
        places = {key: place for key, place in self._places.items() if key in models and key not in changed}
        if not self._size or self._size > _MOST_GROWTH * sum(length for *_, length in self._places.values()):
            self._number = max(self._numbers(), default=0) + 1
            self._size = 0
            places = {}
        with (self.folder / _NAME.format(self._number)).open("ab") as file:
            for key in (key for key in models if key not in places):
                packed = io.BytesIO()
                write_document(packed, models[key].as_document())
                places[key] = self._number, file.tell(), file.write(packed.getvalue())
            file.flush()
            sync(file.fileno())
            self._places = places
            self._size = file.tell()
        sync_folder(self.folder)
        return {key: {"packed": places[key]} for key in models}

    def drop_unused(self, is_in_use: bool) -> None:
        """Call it after each commit."""
        if not is_in_use:
            self._number = 0
            self._size = 0
        for number in set(self._numbers()) - {self._number}:
            (self.folder / _NAME.format(number)).unlink()

    def _numbers(self) -> list[int]:
        names = (path.stem.partition("-")[2] for path in self.folder.glob(_NAME.format("*")))
        return [int(name) for name in names if name.isdecimal()]


@contextmanager
def packs_in(folder: Path) -> Iterator[Callable[[Place], bytes]]:
    with ExitStack() as stack:

        @cache
        def opened(number: int) -> IO[bytes]:
            return stack.enter_context((folder / _NAME.format(number)).open("rb"))

        def fetch(place: Place) -> bytes:
            number, offset, length = map(int, place)
            require(
                offset >= 0 and 0 < length <= opened(number).seek(0, 2) - offset, "a key's model is cut off"
            )
            opened(number).seek(offset)
            return opened(number).read(length)

        yield fetch

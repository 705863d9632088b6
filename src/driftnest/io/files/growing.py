"""Files that are still being written: find them after rotation, and read their whole lines as they come."""

import codecs
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from driftnest.io.chunk import InputFile, ReadOptions
from driftnest.io.files.folders import ROTATED, Partitions, before_rotation, files_in, in_natural_order
from driftnest.io.text import BLOCK_CHARACTERS, CUT_SHORT, MAX_LINE_CHARACTERS, codec_for, too_long

_CHECKED_BYTES = 4096


class Found(NamedTuple):
    path: str
    base: str  # Its path before rotation.
    partitions: Partitions
    file: InputFile
    size: int
    in_folder: bool

    @property
    def age(self) -> float:
        return time.time() - self.file.modified


def find_files(paths: Sequence[str]) -> list[Found]:
    """Return each input's files in order of name, with a file's rotated forms before it, oldest first."""
    found = []
    for path in map(Path, paths):
        if in_folder := path.is_dir():
            listed = [(Path(file), partitions) for file, partitions in files_in(str(path), may_be_empty=True)]
        else:
            dated = rf"{re.escape(path.stem)}[.\-_](?:\d[\-_:.T]?){{8,}}{re.escape(path.suffix)}"
            family = re.compile(rf"(?:{re.escape(path.name)}|{dated}){ROTATED}")
            listed = [(file, {}) for file in path.parent.iterdir() if family.fullmatch(file.name)]
        own = []
        for file, partitions in listed:
            base = file.with_name(before_rotation(file.name)) if in_folder else path
            own.append(
                Found(str(file), str(base), partitions, InputFile.at(file), file.stat().st_size, in_folder)
            )
        own.sort(key=lambda each: in_natural_order(Path(each.path)), reverse=True)  # .2 is older than .1.
        found += sorted(
            own,
            key=lambda each: (in_natural_order(Path(each.base)), each.path == each.base, each.file.modified),
        )
    return found


class Tail:
    """An open file, which stays readable when it is renamed or deleted."""

    def __init__(self, found: Found, options: ReadOptions) -> None:
        self._file = Path(found.path).open("rb", buffering=0)  # noqa: SIM115
        if os.fstat(self._file.fileno()).st_ino % 2**62 != found.file.inode:
            self.close()
            raise FileNotFoundError(found.path)
        self._decoder = codecs.getincrementaldecoder(codec_for(options.encoding))("surrogateescape")
        self._name, self._skips_long_lines = found.path, options.on_bad_row == "skip"
        self._place, self._last_bytes, self.half_line = 0, b"", ""
        self.is_idle = self.is_ending = self.was_cut = False

    @property
    def age(self) -> float:
        return time.time() - os.fstat(self._file.fileno()).st_mtime

    def is_cut(self) -> bool:
        self._file.seek(self._place - len(self._last_bytes))
        return self._file.read(len(self._last_bytes)) != self._last_bytes

    def close(self) -> None:
        self._file.close()

    def blocks(self) -> Iterator[str]:
        """Yield an empty block when there is nothing new. End once told to, or if the file is cut short."""
        while (data := self._read()) is not None:
            text = self.half_line + self._decoder.decode(data)
            if self.half_line == CUT_SHORT:
                text = CUT_SHORT + (text[text.index("\n") :] if "\n" in text else "")
            end = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
            self.half_line, self.is_idle = text[end:], len(data) < BLOCK_CHARACTERS
            if len(self.half_line) > MAX_LINE_CHARACTERS:
                if not self._skips_long_lines:
                    raise too_long(self._name)
                self.half_line = CUT_SHORT
            if self.is_ending and self.is_idle:
                yield text + self._decoder.decode(b"", final=True)
                return
            yield text[:end]
        self.was_cut = True

    def _read(self) -> bytes | None:
        """One read takes the last bytes again too, so a file that was emptied and refilled is noticed."""
        self._file.seek(self._place - len(self._last_bytes))
        data = self._file.read(len(self._last_bytes) + BLOCK_CHARACTERS)
        if not data.startswith(self._last_bytes):
            return None
        new, self._last_bytes = data[len(self._last_bytes) :], data[-_CHECKED_BYTES:]
        self._place += len(new)
        return new

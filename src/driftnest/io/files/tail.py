"""Read the whole lines of a file as they come."""

import codecs
import os
import time
from collections.abc import Iterator
from pathlib import Path

from driftnest.io.files.rotation import Found, touched_at
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import BLOCK_CHARACTERS, CUT_SHORT, HOLE, MAX_LINE_CHARACTERS, codec_for, too_long

_CHECKED_BYTES = 4096


class Tail:
    """An open file, which stays readable when it is renamed or deleted."""

    def __init__(self, found: Found, options: ReadOptions) -> None:
        self._file = Path(found.path).open("rb", buffering=0)  # noqa: SIM115
        if os.fstat(self._file.fileno()).st_ino % 2**62 != found.inode:
            self.close()
            raise FileNotFoundError(found.path)
        self._decoder = codecs.getincrementaldecoder(codec_for(options.encoding))("surrogateescape")
        self._name = found.path
        self._skips_long_lines = options.on_bad_row == "skip"
        self._place = 0
        self._last_bytes = b""
        self.half_line = ""
        self.is_idle = self.is_ending = self.was_cut = False

    @property
    def age(self) -> float:
        return time.time() - touched_at(os.fstat(self._file.fileno()))

    def is_cut(self) -> bool:
        self._file.seek(self._place - len(self._last_bytes))
        return self.was_cut or self._file.read(len(self._last_bytes)) != self._last_bytes

    def close(self) -> None:
        self._file.close()

    def blocks(self) -> Iterator[str]:
        """Yield an empty block when there is nothing new. End once told to, or if the file is cut short."""
        has_begun = False
        while (data := self._read()) is not None:
            text = self.half_line + self._decoder.decode(data)
            text = text if has_begun else text.lstrip(HOLE)
            has_begun |= bool(text)
            if self.half_line == CUT_SHORT:
                text = CUT_SHORT + (text[text.index("\n") :] if "\n" in text else "")
            end = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
            self.half_line = text[end:]
            self.is_idle = len(data) < BLOCK_CHARACTERS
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
        if self.was_cut or not data.startswith(self._last_bytes):
            return None
        new = data[len(self._last_bytes) :]
        self._last_bytes = data[-_CHECKED_BYTES:]
        self._place += len(new)
        return new

"""Text in blocks of whole lines: large ones from a file, prompt ones from a pipe."""

import codecs
import io
import lzma
import queue
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from driftnest.errors import InputError
from driftnest.table.cells.undecodable import UNDECODABLE, is_undecodable

BLOCK_CHARACTERS = 1 << 22
MAX_LINE_CHARACTERS = 1 << 24
# How long a line from a pipe may wait for others to share its block.
PIPE_WAIT_SECONDS = 0.2
STDIN = "-"
TOO_LONG = f"a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit"
CUT_SHORT = "\udc00"  # It stands for a line that was too long. No decoder gives it.
HOLE = "\0"  # A file begins with these if it was emptied under a writer that does not append.
JSON_ARRAY = r"\s*\[\s*(\{|\]?\s*$)"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRINGS = rf"\[(?:\s*{_STRING},?)*+\s*\]"
PROMETHEUS = (
    r'\s*(\{\s*("status":\s*"(success|error)",'
    rf'([^\[]{{0,200}}?"(warnings|infos)":\s*{_STRINGS}){{0,2}}[^\[]{{0,200}}"data":\s*\{{\s*)?'
    r'"resultType":\s*"(matrix|vector)"'
    r'|\{\s*"data":\s*\{\s*"result":\s*\[\s*\],\s*"resultType"'
    # An error stands alone, unlike a line of a log with the same fields.
    r'|\{(?=[^\0]{0,5000}?"status":\s*"error")(?=[^\0]{0,5000}?"errorType")'
    rf'(\s*"(status|errorType|error|warnings|infos|data)":\s*({_STRING}|{_STRINGS}|null),?)++\s*\}}\s*\Z'
    r'|(\{\s*"data":\s*\{\s*"result":\s*)?\[\s*\{\s*"metric":\s*\{[^\[]*"values?":\s*\[)'
)


def is_live(path: str) -> bool:
    """Tell whether rows arrive over time, so that they must not wait for later ones."""
    return path == STDIN or Path(path).is_fifo() or Path(path).is_char_device()


def flaw_of(line: str) -> str | None:
    if not is_undecodable(line):
        return None
    return f"it is {TOO_LONG}" if CUT_SHORT in line else UNDECODABLE


def codec_for(encoding: str) -> str:
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None
    return "utf-8-sig" if codec == "utf-8" else codec


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def read_blocks(path: str, encoding: str, stop: threading.Event, skips_long_lines: bool) -> Iterator[str]:
    """Yield blocks that end at a line break. A silent pipe yields empty ones."""
    name = display_name(path)
    codec = codec_for(encoding)
    live = is_live(path)
    opener = open_binary if live else lzma.open if path.lower().endswith(".xz") else pa.input_stream
    file = io.TextIOWrapper(opener(path), codec, "surrogateescape", newline="")
    next_line = partial(_rest_of_line, file, name, skips_long_lines)
    try:
        yield from _pipe_blocks(file, next_line, stop) if live else _file_blocks(file, next_line)
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None


def open_binary(path: str) -> io.BufferedReader:
    # Standard input gets its own handle, since Python cannot exit while a thread reads sys.stdin.
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else Path(path).open("rb")


def _file_blocks(file: IO[str], next_line: Callable[[], str]) -> Iterator[str]:
    """A JSON document may be one line of any length, so its blocks end anywhere."""
    with file:
        blocks = (block.lstrip(HOLE) for block in iter(partial(file.read, BLOCK_CHARACTERS), ""))
        block = next(filter(None, blocks), "")
        has_lines = not re.match(f"{JSON_ARRAY}|{PROMETHEUS}", block)
        while block:
            rest = next_line() if has_lines and not block.endswith("\n") else ""
            yield (block[: block.rfind("\n") + 1] if rest.startswith(CUT_SHORT) else block) + rest
            block = file.read(BLOCK_CHARACTERS)


def too_long(name: str) -> InputError:
    return InputError(f"{name} has {TOO_LONG}. To go on, use --on-bad-row skip.")


def _rest_of_line(file: IO[str], name: str, skips_long_lines: bool) -> str:
    line = file.readline(MAX_LINE_CHARACTERS)
    if len(line) < MAX_LINE_CHARACTERS:
        return line
    if not skips_long_lines:
        raise too_long(name)
    while line and not line.endswith(("\n", "\r")):
        line = file.readline(BLOCK_CHARACTERS)
    return CUT_SHORT + line[-1:]


def _pipe_blocks(file: IO[str], next_line: Callable[[], str], stop: threading.Event) -> Iterator[str]:
    arrived: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()
    has_room = threading.Event()

    def pump() -> None:
        try:
            unclaimed = 0
            while line := next_line():
                arrived.put(line)
                unclaimed += len(line)
                if unclaimed > BLOCK_CHARACTERS:
                    has_room.wait()
                    has_room.clear()
                    unclaimed = 0
            file.close()
            arrived.put(EOFError())
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    is_last = False
    while not is_last:
        is_last = stop.is_set()  # One more round takes the lines that were already read.
        lines: list[str] = []
        size = 0
        deadline = time.monotonic() + PIPE_WAIT_SECONDS
        has_room.set()
        while size < BLOCK_CHARACTERS and (left := deadline - time.monotonic()) > 0:
            try:
                line = arrived.get(timeout=left)
            except queue.Empty:
                break
            if isinstance(line, Exception):
                yield "".join(lines)
                if isinstance(line, EOFError):
                    return
                raise line
            lines.append(line)
            size += len(line)
        yield "".join(lines)

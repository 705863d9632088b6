"""A plain file with one text on each line."""

import re
from collections.abc import Iterator

import pyarrow as pa

from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name, flaw_of
from driftnest.table.cells.undecodable import is_undecodable
from driftnest.table.chunk import Chunk

COLUMN = "text"


def read_lines(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    """A blank line is no row."""
    n_rows = 0
    n_to_skip = options.skip_rows or 0
    for block in blocks:
        lines = (re.split(r"\r\n?|\n", block) if "\r" in block else block.split("\n")) if block else []
        lines = lines[:-1] if lines and not lines[-1] else lines
        texts = [line for line in lines[n_to_skip:] if line.strip()]
        n_to_skip = max(n_to_skip - len(lines), 0)
        chunk = Chunk(pa.table({}), display_name(path), n_rows, typed=frozenset([COLUMN]))
        for index, text in enumerate(texts if is_undecodable(block) else ()):
            flaw = flaw_of(text)
            if flaw:
                chunk.problems[index] = flaw
                chunk.raw_rows[index] = text
                texts[index] = ""
        chunk.table = pa.table({COLUMN: pa.array(texts, pa.string())})
        yield chunk
        n_rows += len(texts)

"""What every output can do."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import pyarrow as pa


class Rows(NamedTuple):
    table: pa.Table
    numerals: frozenset[str] = frozenset()  # Text columns in which every cell is a plain number.
    numeric: frozenset[str] = frozenset()  # Text columns in which a cell that looks like a number is one.
    objects: pa.ChunkedArray | None = None  # The rows as they came, in JSON. They lack our columns.
    keys: pa.ChunkedArray | None = None
    origins: pa.ChunkedArray | None = None  # Where each row stood in the input.
    envelopes: pa.ChunkedArray | None = None  # The key, timestamp and headers of its message.
    n_ours: int = 2  # The last columns, which the run added.


class Sink(ABC):
    """A file opens at the first write, so a refused run spoils nothing."""

    is_text = False  # Whether it takes numerals as they were written, rather than as numbers.
    takes_objects = False  # Whether it keeps the fields of a JSON row that have no column.
    can_rewind = False  # Whether a resumed run can take back what came after the last commit.
    max_row_bytes: int | None = None
    wants_commit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self.release()

    @abstractmethod
    def write(self, rows: Rows) -> None: ...

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        """Write lines of JSON."""
        raise NotImplementedError

    def take_refused(self) -> list[dict[str, Any]]:
        """Return a record of each row that the receiver will never take."""
        return []

    def after_commit(self) -> bool:
        """Do what must wait for a commit. If that changed anything, another must come before any write."""
        return False

    @abstractmethod
    def commit(self) -> Any:
        """Make all that was written durable, and return the state from which to resume."""

    def resume(self, state: Any) -> None:  # noqa: B027
        """Go on from a commit. Refuse an output that is not the one committed, and change nothing yet."""

    @abstractmethod
    def close(self) -> None:
        """Finish the output. `commit` may still follow."""

    def release(self) -> None:  # noqa: B027
        """Remove scratch files that no commit needs, however the run ended."""

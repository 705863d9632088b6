"""An output file that is renamed when it is large or old enough, and begun anew."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from driftnest.atomic import sync_folder
from driftnest.io.outputs.line_sinks import LineSink
from driftnest.io.outputs.sink import Rows, Sink


class RollingSink(Sink):
    """A file gets its number only after a commit has sealed it, so others may take it away at once."""

    can_rewind = True

    def __init__(self, path: str, new_file: Callable[[], Sink], most_bytes: float, seconds: float) -> None:
        self.path = Path(path)
        self._new_file = new_file
        self._limits = (most_bytes, seconds)
        self._file = new_file()
        self.is_text, self.takes_objects = self._file.is_text, self._file.takes_objects
        self._n_rolled = 0
        self._n_bytes = 0
        self._began = 0.0
        self._is_sealed = False

    @property
    def wants_commit(self) -> bool:  # type: ignore[override]
        most_bytes, seconds = self._limits
        return self._n_bytes > 0 and (self._n_bytes >= most_bytes or time.time() - self._began >= seconds)

    def write(self, rows: Rows) -> None:
        self._file.write(rows)
        self._count(rows.table.nbytes)

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        if lines or not self._n_rolled:
            self._file.write_records(lines, keys)
            self._count(0)

    def commit(self) -> Any:
        if self.wants_commit and not self._is_sealed:
            self._file.close()
            self._is_sealed = True
        counts = {"n_rolled": self._n_rolled, "n_bytes": self._n_bytes, "began": self._began}
        return {"file": self._file.commit(), **counts, "is_sealed": self._is_sealed}

    def after_commit(self) -> bool:
        if not self._is_sealed:
            return False
        self._file.release()
        if self.path.exists():  # If not, a run was killed just after this step.
            self._n_rolled = max([self._n_rolled, *self._numbers_in_use()])
            self.path.rename(self.path.with_stem(f"{self.path.stem}-{self._n_rolled + 1:06}"))
            sync_folder(self.path.parent)
        self._n_rolled += 1
        self._file = self._new_file()
        self._n_bytes = 0
        self._is_sealed = False
        return True

    def resume(self, state: Any) -> None:
        if state and "n_rolled" in state:
            self._n_rolled = state["n_rolled"]
            self._n_bytes = state["n_bytes"]
            self._began = state["began"]
            self._is_sealed = state["is_sealed"]
            state = state["file"]
        elif state:  # The earlier run did not roll.
            self._n_bytes = state.get("size", 1)
            self._began = time.time()
        if state and not self._is_sealed:
            self._file.resume(state)

    def close(self) -> None:
        self._file.close()

    def release(self) -> None:
        self._file.release()

    def _count(self, n_bytes: int) -> None:
        """Parquet's size is not known until it is joined, so its rows count as they lie in memory."""
        self._began = self._began if self._n_bytes else time.time()
        self._n_bytes = self._file.size if isinstance(self._file, LineSink) else self._n_bytes + n_bytes

    def _numbers_in_use(self) -> list[int]:
        form = re.compile(rf"{re.escape(self.path.stem)}-(\d{{6,}}){re.escape(self.path.suffix)}.*")
        return [int(found[1]) for path in self.path.parent.iterdir() if (found := form.fullmatch(path.name))]

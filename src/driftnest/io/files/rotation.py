"""Find a log's files, under whatever names rotation has given them."""

import itertools
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from driftnest.io.files.folders import ROTATED, Partitions, before_rotation, files_in, in_natural_order

_ARCHIVE = re.compile(r"(?i)old|old_?logs?|archived?|archives|rotated")
_ZEEK_DAYS = 31
_DATE_DIGITS = 8
_CHECKED_BYTES = 4096


def touched_at(status: os.stat_result) -> float:
    """Unlike a file's own time, this cannot be set, or lie ahead."""
    return status.st_mtime if sys.platform == "win32" else status.st_ctime


class Found(NamedTuple):
    path: str
    base: str  # Its path before rotation.
    partitions: Partitions
    in_folder: bool
    inode: int
    size: int
    modified: float
    touched: float  # When it was last written, renamed or given another time.

    @classmethod
    def at(cls, path: Path, partitions: Partitions, log: Path | None = None) -> Self:
        status = path.stat()
        base = log or path.with_name(before_rotation(path.name))
        times = status.st_mtime, touched_at(status)
        return cls(str(path), str(base), partitions, not log, status.st_ino % 2**62, status.st_size, *times)

    @property
    def age(self) -> float:
        return time.time() - self.touched

    @property
    def is_rotated(self) -> bool:
        return self.path != self.base

    @property
    def date(self) -> str:
        """The digits that rotation has put in its name, if they are enough for a date."""
        digits = re.sub(r"\D", "", self._addition)
        return digits if self.is_rotated and len(digits) >= _DATE_DIGITS else ""

    @property
    def place_by_date(self) -> tuple[int, ...]:
        """The day, and then each later number by its value, so that a day's part 2 comes before part 10."""
        if not self.date:
            return ()
        rest = re.sub(rf"^(?:\D*\d){{{_DATE_DIGITS}}}", "", self._addition)
        return int(self.date[:_DATE_DIGITS]), *map(int, re.findall(r"\d+", rest))

    @property
    def _addition(self) -> str:
        path = Path(self.path)
        folder = path.parent.name if re.fullmatch(r"\d{4}-\d\d-\d\d", path.parent.name) else ""
        return folder + re.sub(r"\.[A-Za-z]\w*", "", path.name.removeprefix(Path(self.base).stem))

    def is_start_of(self, other: "Found") -> bool:
        """Tell whether another file has this one's first and last bytes, at the same places."""
        with Path(self.path).open("rb") as own, Path(other.path).open("rb") as theirs:
            for place in 0, max(self.size - _CHECKED_BYTES, 0):
                size = min(self.size - own.seek(theirs.seek(place)), _CHECKED_BYTES)
                if own.read(size) != theirs.read(size):
                    return False
        return True


def find_files(paths: Sequence[str], archives: Sequence[str] = ()) -> list[Found]:
    """Return each input's files in order of name, with a file's rotated forms before it, oldest first."""
    found = []
    for path in map(Path, paths):
        if path.is_dir():
            own = [Found.at(Path(file), partitions) for file, partitions in files_in(str(path), True)]
        else:
            files = [*_rotated_forms(path, archives), *[path] * path.exists()]
            own = list({(each := Found.at(file, {}, path)).inode: each for file in files}.values())
        own.sort(key=lambda each: in_natural_order(Path(each.path)), reverse=True)  # .2 is older than .1.
        own.sort(key=lambda each: in_natural_order(Path(each.base)))
        for _, forms in itertools.groupby(own, lambda each: each.base):
            found += _oldest_first(list(forms))
    return found


def _oldest_first(forms: list[Found]) -> list[Found]:
    """Packing may give a file a new time, so a date in its name counts for more."""
    dated = sorted((each for each in forms if each.date), key=lambda each: each.place_by_date, reverse=True)
    times = itertools.accumulate((each.modified for each in dated), min)
    earliest = dict(zip((each.path for each in dated), times, strict=True))
    return sorted(
        forms,
        key=lambda each: (not each.is_rotated, earliest.get(each.path, each.modified), each.place_by_date),
    )


def _rotated_forms(log: Path, archives: Sequence[str]) -> Iterator[Path]:
    """A link may also be turned to a file with another number, as when a container restarts."""
    for place in dict.fromkeys([log, log.resolve()]):
        stem = re.escape(place.stem)
        suffix = re.escape(place.suffix)
        middle = r"[.\-_](?:\d[\-_:.T]?){8,}|\.\d{1,3}"
        renumbered = (
            re.sub(r"\d+", r"\\d+", stem)
            if place.name != log.name and re.search(r"^\d+$|(\d\D?){8}", place.stem)
            else stem
        )
        family = re.compile(rf"(?:{renumbered}|{stem}(?:{middle})){suffix}{ROTATED}")
        for folder in filter(Path.is_dir, [place.parent, *_archives_near(place), *map(Path, archives)]):
            yield from (file for file in folder.iterdir() if family.fullmatch(file.name) and file.exists())


def _archives_near(log: Path) -> list[Path]:
    """zeekctl keeps a folder for each day beside `current`. logrotate's `olddir` has no fixed name."""
    folder = log.absolute().parent
    entered = Path(os.environ.get("PWD", ""))  # Only the shell knows a link's name.
    folder = entered if entered.is_absolute() and entered.resolve() == folder else folder
    days = sorted(folder.parent.glob("????-??-??"))[-_ZEEK_DAYS:] if folder.name == "current" else []
    return days + [each for each in folder.glob("[oOaArR]*") if _ARCHIVE.fullmatch(each.name)]

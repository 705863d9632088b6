"""The table in which people name and mute clusters."""

import re
from pathlib import Path
from typing import Any

from driftnest.errors import InputError, warn
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import read_chunks
from driftnest.model.learner import Learner
from driftnest.monitor.quiet import QUIET
from driftnest.pipeline.batch import Delivery
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.table.cells.csv_text import as_text, unguarded
from driftnest.table.chunk import Chunk
from driftnest.table.columns import folded
from driftnest.tracking.catalog import MAX_NAME_LENGTH, Note, followed

MAX_BYTES = 200_000_000
Notes = dict[Any, dict[int, Note]]  # By key, which is None without keys.
_MUTED = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True)
_MUTED |= dict.fromkeys(("no", "n", "false", "0", "0.0", ""), False)


class NamesFile(Observer):
    """Keeps a learner's notes in step with the file."""

    def __init__(self, path: str, learner: Learner, is_live: bool, is_resumed: bool) -> None:
        self.path = path
        self.learner = learner
        self.is_live = is_live
        self._version = _version_of(path)
        self._content = b""  # Of the last good file.
        if is_resumed:  # The model has the last good names, so a broken edit need not block a restart.
            learner.models.use_notes({})
            self._reload()
        else:
            self._load()

    def before(self, delivery: Delivery) -> None:
        if self.is_live and (version := _version_of(self.path)) != self._version:
            self._version = version
            self._reload()

    def close(self, labeler: Labeler) -> None:
        models = self.learner.models
        strays = [
            f"{cluster}" + f" of key {key!r}" * (key is not None)
            for key, notes in (self.learner.models.notes or {}).items()
            for own, note in notes.items()
            for cluster in (own, -1 if note.same_as is None else note.same_as)
            if note
            and cluster >= 0
            and (key not in models or cluster not in self.learner.models[key].stream_.catalog)
        ]
        known = {name.casefold() for name in labeler.encoding.feature_names()}
        rules = (
            QUIET.fullmatch(rule)
            for own in (self.learner.models.notes or {}).values()
            for note in own.values()
            for rule in note.quiet
        )
        unknown = [
            rule["feature"]
            for rule in rules
            if rule and rule["feature"] and rule["feature"].casefold() not in known
        ]
        if unknown:
            warn(f"{self.path} keeps quiet about {unknown[0]!r}, which is no feature.")
        if strays:
            warn(
                f"{self.path} names {len(strays):,} cluster(s) that the model lacks: {', '.join(strays[:5])}."
            )

    def _reload(self) -> None:
        try:
            self._load()
        except InputError as error:
            warn(f"{error} The last good names stay.")

    def _load(self) -> None:
        """A file that stops early is not taken at its word, since a writer or a full disk may have cut it."""
        notes = read_names(self.path, self.learner.is_keyed)[0]
        content = Path(self.path).read_bytes()
        known = {key: self.learner.models[key].stream_.catalog.notes for key in self.learner.models.grown}
        lacks_rows = any(
            note and cluster not in notes.get(key, ())
            for key, own in (known | (self.learner.models.notes or {})).items()
            for cluster, note in own.items()
        )
        is_open = not content.endswith((b"\n", b"\r")) and not content.startswith((b"PK", b"PAR1"))
        is_start = len(content) < len(self._content.rstrip()) and self._content.startswith(content)
        if self.learner.models.notes is not None and (
            (lacks_rows and is_open) or (is_start and (is_open or lacks_rows))
        ):
            raise InputError(
                f"{self.path} seems cut short. To remove a name, empty its cell, and end the file with a "
                "line break."
            )
        self.learner.models.use_notes(notes)
        self._content = content


def read_names(path: str, is_keyed: bool) -> tuple[Notes, list[str]]:
    """Return the notes, and the names of the table's columns."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. `driftnest inspect MODEL --names FILE` writes one.")
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} has over {MAX_BYTES:,} bytes, which is the limit for names.")
    notes: Notes = {}
    columns: list[str] = []
    try:
        for chunk in read_chunks([path], ReadOptions(header=True, pads_short_rows=True)):
            if chunk.table.num_columns:
                columns = list(map(folded, chunk.table.column_names))
                _add_notes(chunk, columns, is_keyed, notes)
    except InputError as error:  # Its advice would name options that apply to the input alone.
        raise InputError(re.sub(r"Name its .*", "Save it as CSV UTF-8.", str(error))) from None
    if not columns:
        raise InputError(f"{path} is empty. It needs the header cluster,name,muted.")
    for own in notes.values():
        circle = [cluster for cluster in own if followed(cluster, own) is None]
        if circle:
            raise InputError(f"{path}: same_as leads in a circle from cluster {circle[0]}.")
    return notes, columns


def _add_notes(chunk: Chunk, columns: list[str], is_keyed: bool, notes: Notes) -> None:
    columns[:] = ["same_as" if re.fullmatch(r"same[ _-]?as", name) else name for name in columns]
    if "cluster" not in columns or not {"name", "muted", "same_as", "quiet"} & set(columns):
        raise InputError(f"{chunk.source} needs the columns cluster, name and muted; it has {columns[:8]}.")
    if is_keyed and "key" not in columns:
        raise InputError(f"{chunk.source} needs a column key, since each key has its own clusters.")
    cells = {
        name: as_text(chunk.table.column(columns.index(name)).combine_chunks()).to_pylist()
        for name in ("key", "cluster", "name", "muted", "same_as", "quiet")
        if name in columns
    }
    for index in range(len(chunk.table)):
        row: dict[str, str] = {
            name: unguarded((column[index] or "").strip()) for name, column in cells.items()
        }
        if index in chunk.problems:
            raise InputError(f"{chunk.locate(index)}: {chunk.problems[index]}.")
        if not any(row.values()):
            continue
        problem = _problem(row, is_keyed)
        if problem:
            raise InputError(f"{chunk.locate(index)}: {problem}.")
        same_as = int(row["same_as"].partition(".")[0]) if row.get("same_as") else None
        note = Note(row.get("name") or None, _MUTED[row.get("muted", "").lower()], same_as, _rules(row))
        own = notes.setdefault(row["key"] if is_keyed else None, {})
        cluster = int(row["cluster"].partition(".")[0])
        if own.setdefault(cluster, note) != note:
            raise InputError(f"{chunk.locate(index)}: cluster {cluster} is listed twice, in different ways.")


def _rules(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, row.get("quiet", "").split("|"))))


def _problem(row: dict[str, str], is_keyed: bool) -> str | None:
    is_of_the_stream = row["cluster"] in ("-1", "-1.0") and not row.get("name") and not row.get("same_as")
    for cell in [row["cluster"]] * (not is_of_the_stream) + [row.get("same_as") or "0"]:
        if not re.fullmatch(r"[0-9]{1,15}(\.0*)?", cell):
            return f"{cell[:40]!r} is not the id of a cluster"
    wrong = [rule for rule in _rules(row) if not QUIET.fullmatch(rule)]
    if wrong:
        return f"quiet must be a cause, as in 'spike' or 'spike of flow up to 0.7'; got {wrong[0][:60]!r}"
    if row.get("muted", "").lower() not in _MUTED:
        return f"muted must be yes, no or empty; got {row['muted'][:40]!r}"
    if len(row.get("name", "")) > MAX_NAME_LENGTH:
        return f"a name may have up to {MAX_NAME_LENGTH} characters"
    if bool(row.get("key")) != is_keyed:
        return "its key is missing" if is_keyed else "it has a key, but the model has none"
    return None


def _version_of(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino

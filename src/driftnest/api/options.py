"""Each option of a run, declared once. The flags, the checks and the reference all come from here.

`run` spells the options out again, so that its signature has types, and a test holds the two together.
This module imports nothing heavy, since `--help` needs it.
"""

import math
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from driftnest.api.algorithms import CLASS_NAMES, DEFAULT_ALGORITHM
from driftnest.table.cells.durations import seconds_of

PathLike = str | os.PathLike[str]
# The traits of an option.
OF_THE_MODEL = "a loaded model keeps its own"
OF_THE_TABLE = "it says how to read a table, so `compare` has it too"
FREE = "it changes no row that was already written, so a resumed run may change it"
WRITTEN = "a file to write"
READ = "a file or folder to read"
WORD = "letter case and padding do not count"
COLUMNS = "it names columns"
# `backtest` refuses an option with one of these two, and gives it as the reason.
DELIVERS = "a backtest pages nobody, and writes only its report"
KEEPS_RUNNING = "a backtest reads a history once, from its first row to its last"


def option(
    metavar: str | None, help: str, *traits: str, default: Any = None, flags: Sequence[str] = ()
) -> Any:
    return field(
        default=default, metadata={"metavar": metavar, "help": help, "traits": traits, "flags": flags}
    )


def names_of(trait: str) -> list[str]:
    return [each.name for each in fields(Options) if trait in each.metadata["traits"]]


_FEATURES = (OF_THE_MODEL, OF_THE_TABLE, COLUMNS)
_SPACE = (OF_THE_MODEL, OF_THE_TABLE, WORD)
_NO_FLAG = {"traits": (FREE,)}


class Frame(NamedTuple):
    """The names in a data frame that a run reads as a file."""

    columns: tuple[str, ...]
    from_index: tuple[str, ...] = ()  # The columns that were made from its index.
    ids: tuple[str, ...] = ()  # Those among them that hold integers.
    time: str | None = None  # The column with the dates of a `DatetimeIndex`.


@dataclass(kw_only=True)
class Options:
    inputs: list[str] = field(metadata=_NO_FLAG)
    frame: Frame | None = field(default=None, metadata=_NO_FLAG)  # If the input is a data frame.
    output: str | None = option(
        "FILE",
        "A .csv, .jsonl or .parquet file, a Kafka topic, or - for CSV on standard output.",
        WRITTEN,
        DELIVERS,
        flags=("--output", "-o"),
    )
    algorithm: str | None = option(
        "NAME",
        f"One of {', '.join(CLASS_NAMES)}, or topics for text. Default: {DEFAULT_ALGORITHM}.",
        OF_THE_MODEL,
    )
    parameters: Mapping[str, Any] | None = option(
        "NAME=VALUE", "Set a parameter of the algorithm.", OF_THE_MODEL, flags=("--set",)
    )
    features: Sequence[str] = option("A,B", "Cluster on these columns only.", *_FEATURES, default=())
    ignore: Sequence[str] = option("A,B", "Do not cluster on these columns.", *_FEATURES, default=())
    weights: Mapping[str, float] | None = option(
        "COLUMN=FACTOR", "Make a column count more or less.", *_FEATURES, flags=("--weight",)
    )
    log: Sequence[str] = option("A,B", "Cluster on the logarithm of these columns.", *_FEATURES, default=())
    categories: Sequence[str] = option(
        "A,B", "Read these columns as codes, even if they hold numbers.", *_FEATURES, default=()
    )
    rate: Sequence[str] = option("A,B", "Cluster on how fast these counters rise.", *_FEATURES, default=())
    missing: Sequence[str] = option(
        "A,B", "Further words or numbers that mean no value.", OF_THE_MODEL, OF_THE_TABLE, default=()
    )
    text: str | None = option("COLUMN", "Find topics in this column of text.", COLUMNS)
    encoder: str | None = option(
        "NAME", "How to read text: words (the default), log, or a model's name or folder."
    )
    label: str | None = option(
        "COLUMN", "True classes, used only to score the result.", OF_THE_TABLE, COLUMNS
    )
    time: str | None = option(
        "COLUMN",
        "Timestamps, by which old rows fade. DATE,TIME joins two columns. text takes a log line's own.",
        OF_THE_TABLE,
        COLUMNS,
    )
    time_format: str | None = option(
        "FORMAT", "number, day-first, month-first, spreadsheet, or a format such as %d/%m/%Y.", OF_THE_TABLE
    )
    key: str | None = option("COLUMN", "Keep an independent model for each value.", COLUMNS)
    fleet: bool = option(
        None, "With --key: let all keys share one catalog of clusters.", default=False, flags=("--fleet",)
    )
    every: Any = option("TIME", "Sum rows up into one for each period and key, such as 1min.")
    pivot: Sequence[str] = option(
        "NAME,VALUE", "Read a table in long form: each value of NAME becomes a feature.", COLUMNS, default=()
    )
    max_late: Any = option(
        "TIME",
        "How long a period waits for late rows. Default: one period, up to 1min; for files, as needed.",
    )
    max_idle: Any = option(
        "TIME", "Drop a key idle for this long: rows, or with --time, such as 2h.", OF_THE_MODEL
    )
    scale: str | None = option(
        "METHOD", "auto (the default), range (the default with a radius), standard, robust or none.", *_SPACE
    )
    metric: str | None = option("NAME", "euclidean (the default), cosine or haversine.", *_SPACE)
    rhythm: str | int | None = option(
        "ROWS",
        "auto (the default) describes readings that oscillate by how they do so, off none, and a number all, "
        "over that many rows.",
        OF_THE_MODEL,
        WORD,
    )
    seed: int | None = option("N", "Default: 0.", *_SPACE)
    jobs: int | None = option(
        "N",
        "Threads for clustering, or -1 for all cores. Other stages have their own, unless it is 1.",
        FREE,
    )
    on_bad_row: str = option("ACTION", "error or skip.", OF_THE_TABLE, FREE, WORD, default="error")
    bad_rows: str | None = option(
        "FILE", "Write skipped rows and the reasons as JSON Lines.", WRITTEN, FREE, DELIVERS
    )
    fill_missing: str | float | None = option(
        "RULE", "Fill missing numbers: previous, median, or a number.", OF_THE_TABLE, WORD
    )
    labels: str | None = option(
        "WHEN", "settled (the default for files) or immediate (for pipes, Kafka and keys).", WORD
    )
    events: str | None = option(
        "FILE",
        "Write births, deaths, merges, splits and returns as JSON Lines, or to a topic.",
        WRITTEN,
        DELIVERS,
    )
    alerts: Sequence[str] = option(
        "WHERE",
        "Send alerts to a JSON Lines file, a topic, a URL, or env:NAME for a URL in a variable. Repeatable.",
        FREE,
        DELIVERS,
        default=(),
    )
    alert_score: bool = option(
        None, "Add the column alert_score. A page opens above 1.", DELIVERS, default=False
    )
    min_severity: float = option("LEVEL", "Drop alerts below this severity, from 0 to 1.", FREE, default=0.0)
    sensitivity: float | None = option("X", "Above 1 gives more alerts, and below 1 fewer. Default: 1.", FREE)
    timezone: str | None = option(
        "ZONE", "The zone of schedules, of periods, and of times that name none, such as Europe/Berlin.", FREE
    )
    reset_reference: bool = option(
        None, "Accept the next readings as healthy, and measure shifts from them.", FREE, default=False
    )
    silence: Any = option(
        "TIME",
        "Alert when a live source or key is silent for this long, such as 5min, or never. Default: learned.",
        FREE,
        KEEPS_RUNNING,
    )
    names: str | None = option("FILE", "A table that names and mutes clusters. It adds cluster_name.", READ)
    report: str | None = option(
        "FILE", "Write one HTML page with the alerts, the clusters and the readings.", WRITTEN, FREE
    )
    checkpoint: str | None = option(
        "DIR", "Commit progress here, so that the same command resumes.", READ, FREE, KEEPS_RUNNING
    )
    checkpoint_every: float = option("SECONDS", "The time between commits.", FREE, KEEPS_RUNNING, default=2.0)
    save_model: str | None = option("FILE", "Save the model at the end.", WRITTEN, FREE, DELIVERS)
    load_model: str | None = option(
        "FILE", "Continue from a saved model, or from the model in a checkpoint.", READ
    )
    learn: bool = option(None, "Only apply the loaded model.", default=True, flags=(" /--no-learn",))
    format: str | None = option(
        "NAME",
        "csv, jsonl, lines, zeek, arff, parquet, arrow, npy or xlsx, if the extension does not say.",
        OF_THE_TABLE,
    )
    encoding: str = option("NAME", "The encoding of text input.", OF_THE_TABLE, default="utf-8")
    delimiter: str | None = option(
        "MARK", "The mark between cells: one character, tab or space.", OF_THE_TABLE
    )
    decimal: str | None = option("MARK", "The decimal mark: . or ,", OF_THE_TABLE)
    header: bool | None = option(
        None, "Whether the first row names the columns.", OF_THE_TABLE, flags=("--header/--no-header",)
    )
    skip_rows: int | None = option("N", "The lines above the header.", OF_THE_TABLE)
    sheet: str | None = option("NAME", "The sheet of a workbook.", OF_THE_TABLE)
    output_format: str | None = option(
        "NAME", "csv, jsonl or parquet, if the extension does not say.", DELIVERS
    )
    guard_formulas: bool = option(
        None,
        "In CSV output, do not put ' before text that looks like a formula.",
        DELIVERS,
        default=True,
        flags=(" /--no-guard-formulas",),
    )
    kafka: Mapping[str, Any] | None = option(
        "NAME=VALUE", "A setting for the Kafka client.", FREE, KEEPS_RUNNING
    )
    follow: bool = option(
        None,
        "Keep reading files and folders as they grow and are rotated.",
        FREE,
        KEEPS_RUNNING,
        default=False,
        flags=("--follow",),
    )
    rotated_in: Sequence[str] = option(
        "DIR",
        "With --follow: another folder that rotated files move to. Repeatable.",
        FREE,
        KEEPS_RUNNING,
        default=(),
    )
    on_gap: str = option(
        "ACTION",
        "error or skip, if input is gone that was never read.",
        FREE,
        WORD,
        KEEPS_RUNNING,
        default="error",
    )
    roll: Any = option(
        "LIMIT", "Begin new output files at this size or age, such as 100MB or 1h.", FREE, DELIVERS
    )
    stop_at_end: bool = option(
        None,
        "End once all of the topic, or of what is followed, has been read.",
        FREE,
        KEEPS_RUNNING,
        default=False,
        flags=("--stop-at-end",),
    )
    prometheus: str | int | None = option(
        "[HOST:]PORT", "Serve metrics, on loopback unless a host is given.", FREE, DELIVERS
    )
    dry_run: bool = option(
        None,
        "Show how the input is read, and stop.",
        FREE,
        KEEPS_RUNNING,
        default=False,
        flags=("--dry-run",),
    )
    progress: Callable[[int, int | None], None] | None = field(default=None, metadata=_NO_FLAG)
    stop: threading.Event = field(default_factory=threading.Event, metadata=_NO_FLAG)

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            traits = each.metadata["traits"]
            if WRITTEN in traits or READ in traits:
                value = value and os.fspath(value)
            elif each.type == Sequence[str]:
                value = [value] if isinstance(value, str | os.PathLike | int | float) else list(value or ())
                value = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
            elif WORD in traits and isinstance(value, str):
                value = value.strip().lower()
            setattr(self, each.name, value)
        if isinstance(self.rhythm, str) and re.fullmatch(r"[0-9]{1,15}", self.rhythm):
            self.rhythm = int(self.rhythm)
        if len(self.pivot) == 1:
            self.pivot = [name.strip() for name in self.pivot[0].split(",")]
        if self.encoder is not None and not callable(self.encoder):
            name = os.fspath(self.encoder).strip()
            self.encoder = name.lower() if name.lower() in ("words", "log") else name

    def asks_for(self, name: str) -> bool:
        value = getattr(self, name)
        is_empty = isinstance(value, list | Mapping) and not value
        return not (is_empty or value is None or value == self.__dataclass_fields__[name].default)

    @property
    def raises_alerts(self) -> bool:
        return bool(self.alerts or self.report)

    @property
    def is_live(self) -> bool:
        from driftnest.io.kafka.client import is_kafka
        from driftnest.io.text import is_live

        return self.follow or any(is_kafka(path) or is_live(path) for path in self.inputs)

    @property
    def silence_seconds(self) -> float | None:
        """None is a limit that is learned, and NaN one that makes no sense."""
        return math.inf if self.silence in ("never", math.inf) else seconds_of(self.silence)

    @property
    def has_time(self) -> bool:
        return bool(self.time or (self.frame and self.frame.time))

    @property
    def sums_up(self) -> bool:
        return self.every is not None or bool(self.pivot)

    @property
    def roll_limits(self) -> tuple[float, float]:
        """The bytes and the seconds. Either is NaN if it makes no sense."""
        found = re.fullmatch(r"(\d{1,15}\.?\d*) *(?:([kmgt]?)(i?)b)?", str(self.roll).strip().lower())
        if re.search(r"[\d ]m$", str(self.roll).strip().lower()):  # Megabytes, or minutes?
            return math.nan, math.nan
        if not found:
            return math.inf, math.inf if self.roll is None else seconds_of(self.roll) or math.nan
        return float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "), math.inf

    @property
    def mode(self) -> Any:
        if not self.learn:
            return "predict"
        must_not_wait = self.labels is None and (self.is_live or self.key)
        return "immediate" if self.labels == "immediate" or must_not_wait else "settled"

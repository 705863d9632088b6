"""Which columns become features, and how. The plan is made once, and is saved with the model."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.storage.declare import schema_of
from driftnest.storage.files import blamed_on
from driftnest.table import categories
from driftnest.table.cells.numbers import is_text
from driftnest.table.chunk import Chunk
from driftnest.table.column_rules import RULES, Rule, Sampled, are_connections, are_flows, is_size
from driftnest.table.columns import KEY, TEXT, TIME, ZERO, Column, classify, decoded, find_column
from driftnest.table.limits import MAX_FEATURES, MAX_VALUE
from driftnest.table.parsing import Parsed, parse_column


class Wishes(NamedTuple):
    """The options of the same names."""

    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    rate: Sequence[str] = ()
    missing: Sequence[str] = ()
    fleet: bool = False

    @classmethod
    def of(cls, options: Any) -> "Wishes":
        return cls._make(getattr(options, name) for name in cls._fields)


@dataclass
class Encoding:
    columns: list[Column]
    findings: dict[str, tuple[Rule, object]] = field(default_factory=dict)  # Only in the run that planned.
    origins: dict[str, str] = field(default_factory=dict)  # Likewise: what each column of a period sums up.

    @classmethod
    def classified(cls, sample: Chunk, wishes: Wishes, roles: dict[str, str]) -> Self:
        """Say what each column is. ``roles`` names those that have another job."""
        names = sample.table.column_names
        source = sample.source
        encoding = cls([])
        only, ignored, codes, rates = (
            dict.fromkeys(find_column(name, names, source) for name in each) for each in wishes[:4]
        )
        wanted = only | codes | rates
        missing = tuple(str(each).strip().lower() for each in wishes.missing)
        key = next((name for name, role in roles.items() if role == KEY), None)
        for name in dict.fromkeys([*only, *names]):
            if name in wanted and (name in roles or name in ignored):
                raise InputError(f"{name!r} is {roles.get(name, 'ignored')}, so it cannot also be a feature.")
            if name in roles or name in ignored or (only and name not in wanted):
                encoding.columns.append(Column(name, roles.get(name, "not asked for")))
                continue
            is_category = name in sample.categories or name in codes
            column = (
                Column(name, "category")
                if is_category
                else classify(name, sample.table[name], name in wanted, missing)
            )
            column.missing = missing
            column.is_rate = name in rates
            if name not in wanted:
                has_time = TIME in roles.values()
                sampled = Sampled(column, sample, key, wishes.fleet, has_time, *encoding.columns[-1:])
                encoding.apply_rules(sampled)
            elif not column.is_feature or (column.is_rate and column.kind != "number"):
                role = "a rate" if column.is_rate else "a feature"
                raise InputError(f"{source}: column {name!r} is {column.kind}, so it cannot be {role}.")
            encoding.add(column)
        return encoding

    def add(self, column: Column) -> None:
        column.width = categories.WIDTH if column.kind == "category" else column.width
        self.columns.append(column)

    @classmethod
    def plan(cls, sample: Chunk, wishes: Wishes, roles: dict[str, str]) -> Self:
        """Choose the features, and refuse a table that has none or too many."""
        encoding = cls.classified(sample, wishes, roles)
        source = sample.source
        width = encoding.width
        if width > MAX_FEATURES:
            raise InputError(f"{source} gives {width:,} features, and the limit is {MAX_FEATURES:,}.")
        if width:
            return encoding
        if len(encoding.columns) == 1 and len(encoding.columns[0].name.split()) > 3:
            raise InputError(
                f"{source} looks like lines of text, not a table. Give --format lines, and for a log, "
                "--encoder log. If its first line is a header, name that with --text."
            )
        if len(sample.problems) >= len(sample.table) and 0 in sample.problems:
            raise InputError(f"{sample.locate(0)}: {sample.problems[0]}. No row fits. See --skip-rows.")
        found = "; ".join(f"{column.name!r} is {column.kind}" for column in encoding.columns[:8])
        advice = ["Name some with --features.", *encoding.said(False)]
        raise InputError(f"{source} has no column to cluster on: {found}. {' '.join(advice)}")

    def said(self, leaves_out: bool) -> list[str]:
        """Return one message for each rule that fitted: those that left columns out, or the others."""
        messages = []
        for rule in (rule for rule in RULES if rule.message and rule.leaves_out == leaves_out):
            fitted = [(name, found) for name, (each, found) in self.findings.items() if each is rule]
            if fitted:
                names = [name for name, _ in fitted]
                found = shlex.quote(str(fitted[0][1]))
                together = (
                    names[:20] if "--rate" in rule.message or "--categories" in rule.message else names[:1]
                )
                message = rule.message.format(
                    name=repr(names[0]), option=shlex.quote(",".join(together)), found=found
                )
                messages.append(
                    message + f" The same goes for {', '.join(map(repr, names[1:6]))}." * (len(names) > 1)
                )
        return messages

    def apply_rules(self, sampled: Sampled, rules: Sequence[Rule] = RULES) -> None:
        for rule in rules:
            found = rule.fits(sampled)
            if found:
                self.findings[sampled.column.name] = rule, found
                sampled.column.kind = rule.name if rule.leaves_out else sampled.column.kind
                return

    @classmethod
    def plan_text(cls, sample: Chunk, wanted: str | None, roles: dict[str, str]) -> Self:
        names = sample.table.column_names
        others = [name for name in names if name not in roles] or [
            name for name in roles if roles[name] == TIME
        ]
        if wanted is None and len(others) != 1:
            raise InputError(f"{sample.source} has several columns. Name the one to read with --text.")
        text = find_column(wanted or others[0], names, sample.source)
        if roles.get(text, TIME) != TIME:
            raise InputError(f"{text!r} is {roles[text]}, so it cannot also be the text.")
        cells = decoded(sample.table[text])
        if not is_text(cells):
            raise InputError(f"{sample.source}: column {text!r} holds {cells.type}, not text.")
        columns = [Column(name, TEXT if name == text else roles.get(name, "not asked for")) for name in names]
        return cls([Column(text, TIME, partner=text)] * (text in roles) + columns)

    def adjust(self, weights: Mapping[str, float], log: Sequence[str], source: str) -> None:
        for name, weight in weights.items():
            if isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 < weight <= 1e6:
                raise InputError(f"The weight of {name!r} must be above 0 and at most 1e6; got {weight!r}.")
            self._feature(name, source).weight = float(weight)
        for column in (self._feature(name, source) for name in log):
            if column.kind != "number":
                raise InputError(f"{column.name!r} is a {column.kind}, so it has no logarithm.")
            column.is_log = True

    def plan_filling(self, rule: str | float, sample: Chunk) -> None:
        """A median is that of the first rows, or 0 if they have no value."""
        try:
            constant = None if rule in ("previous", "median") else float(rule)
        except ValueError:
            constant = math.nan
        if constant is not None and not abs(constant) <= MAX_VALUE:
            raise InputError(f"--fill-missing must be previous, median or a number; got {rule!r}.")
        for column in self.features:
            if column.kind in ("number", "boolean"):
                values = parse_column(sample, column)[0]
                values = values[np.abs(values) <= MAX_VALUE]
                median = float(np.median(values)) if len(values) else 0.0
                column.fill = median if constant is None else constant
                column.fills_with_previous = rule == "previous"

    def plan_absences(self, sample: Chunk) -> None:
        """Where rows differ in their fields, a flow has none of what it lacks, but a reading holds."""
        self.plan_filling("previous", sample)
        numbers = [column for column in self.features if column.fills_with_previous and not column.is_rate]
        n_present = np.sum([np.isfinite(parse_column(sample, column)[0]) for column in numbers], axis=0)
        if len(numbers) > 1 and np.max(n_present) <= 1 and not are_connections(sample, self.columns):
            return  # Each message carries one reading.
        of_flows = are_flows(sample, self.columns)
        for column in numbers:
            if of_flows or is_size(column.name):
                column.fill = 0.0
                column.fills_with_previous = False

    @classmethod
    def from_plain(cls, plain: list[dict[str, Any]]) -> Self:
        with blamed_on("The model"):
            return cls(list(map(schema_of(Column).load, plain)))

    def to_plain(self) -> list[dict[str, Any]]:
        return list(map(schema_of(Column).dump, self.columns))

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.is_feature]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    @property
    def time_spelling(self) -> str | None:
        time = self.with_role(TIME)
        return time.spelling if time else None

    def with_role(self, role: str) -> Column | None:
        return next((column for column in self.columns if column.kind == role), None)

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Yield each column that gives features, and where they lie in a row."""
        start = 0
        for column in self.features:
            yield column, slice(start, start + column.width)
            start += column.width

    def features_of(self, parsed: Parsed, n_rows: int) -> Floats:
        """Leave categories, carried values and rates to `Completion`."""
        features = np.zeros((n_rows, self.width))
        for column, span in self.spans():
            if column.kind not in ("category", TEXT, ZERO):
                values = parsed.values[column.name]
                if column.fill is not None and not (column.fills_with_previous or column.is_rate):
                    values = np.where(np.isnan(values), column.fill, values)
                values = values if column.is_rate else column.feature_value(values)
                features[:, span] = values.reshape(n_rows, column.width)
        return features

    def slots(self) -> list[tuple[Column, int]]:
        """Return the column behind each feature, and the feature's place within it."""
        return [(column, place) for column in self.features for place in range(column.width)]

    def feature_names(self) -> list[str]:
        """Return names that never change, for the model."""
        return [
            f"{column.name}[{place}]" if column.width > 1 else column.name for column, place in self.slots()
        ]

    def model_parameters(self) -> dict[str, Any]:
        """Return the weights and the exceptions to scaling that these features need."""
        slots = [column for column, _ in self.slots() if column.kind != TEXT]
        weights = [
            column.weight * (categories.WEIGHT if column.kind == "category" else 1.0) for column in slots
        ]
        return {
            "feature_weights": weights if set(weights) - {1.0} else None,
            "unscaled_features": [
                position for position, column in enumerate(slots) if column.kind != "number"
            ],
        }

    def _feature(self, name: str, source: str) -> Column:
        name = find_column(name, [column.name for column in self.columns], source)
        column = next(column for column in self.columns if column.name == name)
        if not column.is_feature:
            raise InputError(f"{name!r} is no feature, since it is {column.kind}.")
        return column

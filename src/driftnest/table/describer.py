"""Events and clusters as plain records, in the input's own names and units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import oscillation, sentence, told_apart
from driftnest.table.cells.times import show_time
from driftnest.table.columns import TEXT, Column
from driftnest.table.encoding import Encoding
from driftnest.tracking.catalog import CatalogEntry, Profile
from driftnest.tracking.events import Cluster, Contrast, Event

_TELLING = 1.0  # Beside an oscillation, a level must differ by so many standard deviations.


class Describer:
    def __init__(self, encoding: Encoding, memory: dict[str, Any]) -> None:
        self.encoding = encoding
        self.categories = memory.get("categories", {})

    @classmethod
    def of(cls, metadata: dict[str, Any], names: Sequence[str] | None, n_features: int) -> "Describer":
        """Describe a model's results. Without columns in its metadata, each feature is a number."""
        if metadata.get("columns"):
            return cls(Encoding.from_plain(metadata["columns"]), metadata)
        names = names or [f"feature {number}" for number in range(n_features)]
        return cls(Encoding([Column(name, "number") for name in names]), {})

    def reworded(self, alert: Alert) -> Alert:
        """Speak of categories by their values."""
        return replace(alert, summary=sentence(alert, *self.moved(alert)))

    def time(self, time: float) -> Any:
        return show_time(time, self.encoding.time_spelling)

    def entry(self, entry: CatalogEntry) -> dict[str, Any]:
        profile = entry.profile
        facts = vars(entry).copy()
        del facts["profile"]
        return facts | {
            "first_time": self.time(entry.first_time),
            "last_time": self.time(entry.last_time),
            "center": self.row(profile.center),
            "contrasts": self.contrasts(profile.contrasts),
            "oscillations": [each._asdict() for each in profile.oscillations],
            "description": self.traits(profile),
            "keywords": list(profile.keywords),
            "template": profile.template,
            "examples": [
                {"text": row} if isinstance(row, str) else self.row(row) for row in profile.examples
            ],
        }

    def event(self, event: Event) -> dict[str, Any]:
        record: dict[str, Any] = {} if event.key is None else {"key": event.key}
        record |= {
            "kind": event.kind,
            "cluster": event.cluster,
            "related": list(event.related),
            "row": event.row,
            "time": self.time(event.time),
        }
        profile = event.profile
        if profile and (text := self.encoding.with_role(TEXT)):
            record |= {
                "size": profile.weight,
                "keywords": list(profile.keywords),
                "template": profile.template,
            }
            record["exemplars"] = [{text.name: each} for each in profile.texts]
            record["exemplar_rows"] = list(profile.exemplar_rows)
        elif profile:
            record |= {
                "size": profile.weight,
                "center": self.row(profile.center),
                "exemplars": [self.row(row) for row in profile.exemplars],
                "exemplar_rows": list(profile.exemplar_rows),
                "contrasts": self.contrasts(profile.contrasts),
            }
        return record

    @cached_property
    def names(self) -> list[str | None]:
        """Return each feature's name for people, with None for those that later categories share."""
        names: list[str | None] = []
        for name, (column, place) in zip(self._model_names, self.slots, strict=True):
            named = self.categories.get(column.name, ())
            if column.kind != "category":
                names.append(name)
            else:
                names.append(f"{column.name}={named[place]}" if place < len(named) else None)
        return names

    @cached_property
    def slots(self) -> list[tuple[Column, int]]:
        return self.encoding.slots()

    @cached_property
    def _model_names(self) -> list[str]:
        return self.encoding.feature_names()

    def contrasts(self, contrasts: Iterable[Contrast]) -> list[dict[str, Any]]:
        known = self._model_names
        slots = self.slots
        names = self.names
        records = []
        for feature, value, elsewhere, strength in contrasts:
            name = feature if isinstance(feature, str) else None  # A late sensor is no feature of the model.
            if isinstance(feature, int) or feature in known:
                position = feature if isinstance(feature, int) else known.index(feature)
                value, elsewhere = slots[position][0].own_value(np.array([value, elsewhere])).tolist()
                name = names[position]
            if name:
                records.append(
                    {"feature": name, "value": value, "elsewhere": elsewhere, "strength": strength}
                )
        return records

    def moved(self, alert: Alert) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        bases = {
            record["feature"]: basis
            for contrast, basis in zip(alert.contrasts, alert.bases, strict=True)
            for record in self.contrasts([contrast])
        }
        contrasts = [
            each | {"is_share": each["feature"] in self.shares, "basis": bases[each["feature"]]}
            for each in self._telling(alert.contrasts)
        ]
        return contrasts, self.swings(alert.swings)

    def traits(self, profile: Profile | Cluster) -> str:
        """Say in a few words what sets a cluster apart."""
        swings = self.oscillations(profile)
        contrasts = [
            each for each in self._telling(profile.contrasts) if self.is_beside(swings, each["strength"])
        ]
        levels = list(map(self._trait, contrasts))
        traits = [*levels[:1], *swings, *levels[1:]]
        return profile.template or ", ".join(profile.keywords[:6] or traits[:2])

    @staticmethod
    def oscillations(profile: Profile | Cluster) -> list[str]:
        return list(map(oscillation, profile.oscillations)) if isinstance(profile, Profile) else []

    @staticmethod
    def is_beside(oscillations: list[str], strength: float) -> bool:
        """Tell whether a level of this strength is worth saying beside these oscillations."""
        return not oscillations or strength >= _TELLING

    def _telling(self, contrasts: Iterable[Contrast]) -> list[dict[str, Any]]:
        """Once one value of a category has risen, it says nothing more that another has fallen."""
        records = self.contrasts(contrasts)
        slots = zip(self.names, self.slots, strict=True)
        categories = {name: column.name for name, (column, _) in slots if column.kind == "category"}
        rising = {categories.get(each["feature"]) for each in records if each["value"] > each["elsewhere"]}
        return [
            each
            for each in records
            if each["value"] > each["elsewhere"] or categories.get(each["feature"], "") not in rising
        ]

    def _trait(self, contrast: dict[str, Any]) -> str:
        feature = contrast["feature"]
        pair = (contrast["value"], contrast["elsewhere"])
        shown = [f"{abs(share):.0%}" for share in pair] if feature in self.shares else told_apart(*pair)
        return "{} {} (others {})".format(feature, *shown)

    def swings(self, swings: Iterable[Contrast]) -> list[dict[str, Any]]:
        """A change of a code or of a logarithm has no unit that a person knows, so it is left out."""
        slots = zip(self.names, self.slots, strict=True)
        unitless = {name for name, (column, _) in slots if column.kind != "number" or column.is_log}
        return [each for each in self.contrasts(swings) if each["feature"] not in unitless]

    @cached_property
    def shares(self) -> set[str | None]:
        """Return the names of the features whose mean is a share of rows."""
        slots = zip(self.names, self.slots, strict=True)
        return {name for name, (column, _) in slots if column.kind in ("category", "boolean")}

    def row(self, features: np.ndarray) -> dict[str, Any]:
        """Map features back to columns. A category column gives its commonest named value."""
        record: dict[str, Any] = {}
        for column, span in self.encoding.spans():
            values = column.own_value(features[span])
            if column.kind == "category":
                named = self.categories.get(column.name, ())
                shares = values[: len(named)]
                is_named = len(shares) and shares.max() >= 1 - shares.sum()
                record[column.name] = named[int(shares.argmax())] if is_named else None
            else:
                record[column.name] = values.tolist() if column.kind == "vector" else float(values[0])
        return record

"""The keys of a fleet, in flat arrays."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.storage.schema.fleets import MEMBERS
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.alerts.detectors import shift, stuck
from driftnest.tracking.alerts.detectors.bank import Detectors
from driftnest.tracking.alerts.detectors.rarity import FINDING, Rows, Rules
from driftnest.tracking.fleet import episodes, offsets
from driftnest.tracking.fleet.episodes import IDLE, INCIDENT, OPEN, PENDING, STATE, USUAL_SHARE

MOST_WATCHED = 32  # With more features, no key is watched for shifts or stuck readings.
_OF_EACH_KEY = "keys", "slots", "lines", "shifts", "runs"
_USUAL_TURNS, _HABIT_TURNS = 2000, 5000  # Half-lives, in rows of each key.
_GONE_TURNS, _PASSING_ROWS = 20, 30  # A key that is away for so many turns has gone, if it had so few rows.


@MEMBERS.bind
@dataclass
class Members:
    """The arrays for each key have spare room at their ends."""

    names: list[str]
    keys: Records
    slots: Records
    lines: Floats  # Of the offsets.
    shifts: Floats
    runs: Floats
    noise: Floats
    tallies: Records  # In order of cluster, from -1.
    progress: Records
    detectors: Detectors  # For spikes, which are judged by the rows of all keys.
    opened: dict[tuple[str, int], Alert] = field(default_factory=dict)  # By key and slot.
    memories: dict[str, dict[str, Any]] = field(default_factory=dict)  # What a run carries for a key.

    @classmethod
    def start(cls, n_features: int, n_watched: int) -> Self:
        tallies, width = np.zeros(1, episodes.TALLY), n_watched * (n_watched <= MOST_WATCHED)
        tallies["cluster"] = -1
        return cls(
            [],
            np.zeros(0, episodes.KEY),
            np.zeros((0, 3), episodes.EPISODE),
            np.zeros((0, 4, n_features)),
            np.zeros((0, shift.SIZE, width)),
            np.zeros((0, stuck.SIZE, width)),
            np.zeros((3, n_features)),
            tallies,
            np.zeros(1, episodes.PROGRESS),
            Detectors.start(n_watched),
        )

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def n_rows(self) -> int:
        return int(self.progress[0]["n_rows"])

    def enroll(self, names: list[str]) -> Ints:
        """Return the number of each name. The names must differ."""
        numbers = self.numbers
        if new := [name for name in names if name not in numbers]:
            numbers.update(zip(new, range(len(numbers), len(numbers) + len(new)), strict=True))
            self.names += new
        for name in _OF_EACH_KEY if len(numbers) > len(self.keys) else ():
            old = getattr(self, name)
            setattr(self, name, np.zeros((len(numbers) * 5 // 4, *old.shape[1:]), old.dtype))
            getattr(self, name)[: len(old)] = old
        return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))

    def only(self, numbers: Ints) -> Self:
        """Return a copy with these keys."""
        names = [self.names[number] for number in numbers.tolist()]
        kept, arrays = set(names), {name: getattr(self, name)[numbers] for name in _OF_EACH_KEY}
        arrays["slots"]["key"] = np.arange(len(names))[:, None]
        return replace(
            self,
            names=names,
            **arrays,
            **{
                name: copy.deepcopy(getattr(self, name))
                for name in ("noise", "tallies", "progress", "detectors")
            },
            opened={place: alert for place, alert in self.opened.items() if place[0] in kept},
            memories={name: memory for name, memory in self.memories.items() if name in kept},
        )

    def alone(self, name: str) -> Self:
        """Return a copy for one key that is judged apart from the rest, with its share of their habits."""
        own = self.only(np.array([self.numbers[name]] if name in self.numbers else [], np.int64))
        state = own.progress[0]
        own.tallies["habit"] /= max(state["pace"], 1)
        own.tallies["n_open"], own.keys["last_row"], state["pace"] = 0, max(own.n_rows - 1, 0), 1.0
        return own

    def trimmed(self) -> Self:
        return replace(self, **{name: getattr(self, name)[: len(self.names)] for name in _OF_EACH_KEY})

    def correct(self, rows: Floats, numbers: Ints, centers: Floats, may_differ: Flags) -> Floats:
        corrected = np.empty(rows.shape)
        offsets.correct(
            rows, numbers, self.keys, self.lines, self.noise, self.progress, centers, may_differ, corrected
        )
        return corrected

    def tallies_of(self, labels: Ints) -> Ints:
        """Return the place of each label's tally, which is made if there is none."""
        labels, known = np.maximum(labels, -1), self.tallies["cluster"]
        places = np.minimum(known.searchsorted(labels), len(known) - 1)
        if not len(new := np.unique(labels[known[places] != labels])):
            return places
        added = np.zeros(len(new), episodes.TALLY)
        added["cluster"] = new
        self.tallies = np.concatenate([self.tallies, added])[np.append(known, new).argsort()]
        return self.tallies["cluster"].searchsorted(labels)

    def follow(
        self, labels: Ints, times: Floats, numbers: Ints, urgencies: Ints, sensitivity: float
    ) -> tuple[Records, Records, int]:
        """Return each row's standing, and the episodes that open or close, with room for incidents."""
        places = self.tallies_of(labels)
        standings = np.empty(len(labels), episodes.STANDING)
        turns = np.empty(4 * len(labels), episodes.EPISODE)
        own = self.keys, self.slots, self.tallies, self.progress
        n_turns = episodes.follow_labels(
            labels, times, numbers, places, urgencies, *own, sensitivity, standings, turns
        )
        return standings, turns, n_turns

    def find(
        self,
        values: Floats,
        corrected: Floats,
        times: Floats,
        labels: Ints,
        numbers: Ints,
        standings: Records,
        rules: Rules,
    ) -> Records:
        """Rows of rare clusters are judged by the usual ones, and those of episodes set no record."""
        findings, ages = np.zeros((3, len(labels)), FINDING), standings["age"].copy()
        judged = np.flatnonzero(standings["standing"] != episodes.IN_EPISODE)
        usual = np.where(standings["standing"] == episodes.UNUSUAL, -1, labels)
        own = slice(None) if len(judged) == len(labels) else judged
        findings[0, own] = self.detectors.scan_spikes(
            corrected[own], times[own], usual[own], self.n_rows - len(judged), rules
        )
        if len(rare := np.flatnonzero(findings[0]["rarity"] > 0)):
            for name in "value", "usual":
                findings[0][name][rare] += (values - corrected)[rare, findings[0]["feature"][rare]]
        if self.shifts.shape[2]:
            rows = Rows(
                values, times, times[:0], np.minimum(ages, 0), numbers, ages, self.detectors.steps, True, 0
            )
            shift.scan(rows, self.shifts, rules, True, findings[1])
            stuck.scan(rows, self.runs, rules, findings[2])
        return findings

    def inherit(self, shown: Ints, settled: Ints) -> None:
        """Usual rows that a refresh has moved to another cluster are no more news than they were."""
        if not len(moved := np.flatnonzero((shown != settled) & (settled >= 0))):
            return
        places = self.tallies_of(np.append(shown[moved], settled[moved])).reshape(2, -1)
        state = self.progress[0]
        usual = self.tallies["usual"]
        was_usual = (usual[places[0]] >= USUAL_SHARE * state["n_calm"]) & (
            (places[0] > 0) | (not state["is_warm"])
        )
        shares = np.bincount(places[1][was_usual], minlength=len(usual)) / len(shown)
        np.maximum(usual, shares * state["n_calm"], out=usual)
        if not state["is_warm"]:
            usual[0] = np.mean(settled < 0) * state["n_calm"]

    def fade(self, n_rows: int, known: Ints) -> None:
        state = self.progress[0]
        turns = n_rows / max(state["pace"], 1)
        self.tallies["usual"] *= 0.5 ** (turns / _USUAL_TURNS)
        self.tallies["habit"] *= 0.5 ** (turns / _HABIT_TURNS)
        state["n_calm"] *= 0.5 ** (turns / _USUAL_TURNS)
        if len(self.tallies) > 2 * len(known) + 100:
            self.tallies = self.tallies[
                np.isin(self.tallies["cluster"], [-1, *known]) | (self.tallies["n_open"] > 0)
            ]

    def sweep(self, oldest_time: float, is_last: bool) -> Records:
        """Return the turns of keys that have stopped: spikes that waited open, and what was open closes."""
        state, keys, slots = self.progress[0], self.keys, self.slots
        if state["n_rows"] < state["next_sweep"] and not is_last:
            return slots[:0, 0]
        state["next_sweep"], absence = (
            state["n_rows"] + state["pace"],
            (state["n_rows"] - keys["last_row"]) / max(state["pace"], 1),
        )
        is_expired = (keys["n_rows"] > 0) & (keys["last_time"] < oldest_time)
        waited = np.flatnonzero(
            (slots["phase"][:, INCIDENT] == PENDING) & (is_expired | is_last | (absence > 3))
        )
        slots["phase"][waited, INCIDENT], slots["is_quiet"][waited, INCIDENT] = OPEN, 0
        turns = [slots[waited, INCIDENT]]
        for slot in STATE, INCIDENT:
            is_brief = (keys["n_rows"] < _PASSING_ROWS) | (slots["cause"][:, slot] == episodes.OF_SPIKE)
            ended = np.flatnonzero(
                (slots["phase"][:, slot] == OPEN) & (is_expired | (is_brief & (absence > _GONE_TURNS)))
            )
            slots["phase"][ended, slot] = IDLE
            turns.append(slots[ended, slot])
        places = self.tallies_of(turns[1]["cluster"])
        np.subtract.at(self.tallies["n_open"], places, 1)
        found = np.concatenate(turns)
        found["raised"], order = (
            keys["n_rows"][found["key"]] - 1,
            keys["last_row"][found["key"]].argsort(kind="stable"),
        )
        for name in _OF_EACH_KEY:
            getattr(self, name)[is_expired] = 0
        return found[order]

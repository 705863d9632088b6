"""The keys of a fleet, in flat arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records, with_room
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, Free, real, require
from driftnest.tracking.fleet import offsets, standing
from driftnest.tracking.fleet.peers import LATEST, VALUE, Peers, compare, new_peers
from driftnest.tracking.fleet.standing import USUAL_SHARE

_USUAL_TURNS = 2000  # A half-life, in rows of each key.


@saved
@dataclass
class Members:
    """The arrays for each key have spare room at their ends."""

    names: list[str]
    keys: Annotated[Records, Array(standing.KEY, "keys")]
    lines: Annotated[Floats, Array(real(-1e230, 1e230), "keys", 4, FEATURES)]  # Of the offsets.
    noise: Annotated[Floats, Array(real(0, 1e230), 3, FEATURES)]
    tallies: Annotated[Records, Array(standing.TALLY, "tallies")]  # In order of cluster, from -1.
    progress: Annotated[Records, Array(standing.PROGRESS, 1)]
    # What a run carries for a key.
    peers: Peers
    fits: Annotated[Floats, Array(VALUE, "keys", LATEST + 1, FEATURES)]  # Of each key to its peers.
    memories: dict[str, Annotated[dict[str, Any], Free()]] = field(default_factory=dict)

    @classmethod
    def start(cls, n_features: int) -> Self:
        tallies = np.zeros(1, standing.TALLY.dtype)
        tallies["cluster"] = -1
        return cls(
            [],
            np.zeros(0, standing.KEY.dtype),
            np.zeros((0, 4, n_features)),
            np.zeros((3, n_features)),
            tallies,
            np.zeros(1, standing.PROGRESS.dtype),
            new_peers(n_features),
            np.zeros((0, LATEST + 1, n_features)),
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
        new = [name for name in names if name not in numbers]
        if new:
            numbers.update(zip(new, range(len(numbers), len(numbers) + len(new)), strict=True))
            self.names += new
        if len(numbers) > len(self.keys):
            room = len(numbers) * 5 // 4
            self.keys = with_room(self.keys, room)
            self.lines = with_room(self.lines, room)
            self.fits = with_room(self.fits, room)
        return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))

    def only(self, numbers: Ints) -> Self:
        """Return a copy with these keys."""
        names = [self.names[number] for number in numbers.tolist()]
        return replace(
            self,
            names=names,
            keys=self.keys[numbers],
            lines=self.lines[numbers],
            noise=self.noise.copy(),
            tallies=self.tallies.copy(),
            progress=self.progress.copy(),
            peers=Peers._make(array.copy() for array in self.peers),
            fits=self.fits[numbers],
            memories={name: self.memories[name] for name in names if name in self.memories},
        )

    def alone(self, numbers: Ints) -> Self:
        """Return a copy for one key, or for none, that is judged apart from the rest."""
        alone = self.only(numbers)
        alone.keys["last_row"] = max(alone.n_rows - 1, 0)
        alone.progress["pace"] = 1.0
        alone.keys["turn"] = 0
        alone.peers.turn["number"] = 0  # No turn has closed, and none will.
        alone.peers.turn["n_keys"] = 0
        alone.peers.turn["n_votes"] = 0
        return alone

    def trimmed(self) -> Self:
        used = slice(len(self.names))
        return replace(self, keys=self.keys[used], lines=self.lines[used], fits=self.fits[used])

    def compare(self, rows: Floats, numbers: Ints, usual: Floats) -> tuple[Floats, Floats]:
        """Return each row's residuals from its peers, and the load at it."""
        residuals = np.empty(rows.shape)
        loads = np.empty(rows.shape)
        compare(rows, numbers, self.keys, self.fits, self.peers, usual, residuals, loads)
        return residuals, loads

    def correct(self, rows: Floats, numbers: Ints, centers: Floats, may_differ: Flags) -> Floats:
        corrected = np.empty(rows.shape)
        offsets.correct(
            rows, numbers, self.keys, self.lines, self.noise, self.progress, centers, may_differ, corrected
        )
        return corrected

    def tallies_of(self, labels: Ints) -> Ints:
        """Return the index of each label's tally, which is made if there is none."""
        labels = np.maximum(labels, -1)
        known = self.tallies["cluster"]
        slots = np.minimum(known.searchsorted(labels), len(known) - 1)
        new = np.unique(labels[known[slots] != labels])
        if not len(new):
            return slots
        added = np.zeros(len(new), standing.TALLY.dtype)
        added["cluster"] = new
        self.tallies = np.concatenate([self.tallies, added])[np.append(known, new).argsort()]
        return self.tallies["cluster"].searchsorted(labels)

    def follow(self, labels: Ints, times: Floats, numbers: Ints, rows: Ints) -> None:
        """Write each row's number within its key into ``rows``."""
        slots = self.tallies_of(labels)
        standing.follow(labels, times, numbers, slots, self.keys, self.tallies, self.progress, rows)

    def inherit(self, shown: Ints, settled: Ints) -> None:
        """Usual rows that a refresh has moved to another cluster are no more news than they were."""
        moved = np.flatnonzero((shown != settled) & (settled >= 0))
        if not len(moved):
            return
        slots = self.tallies_of(np.append(shown[moved], settled[moved])).reshape(2, -1)
        state = self.progress[0]
        usual = self.tallies["usual"]
        was_usual = (usual[slots[0]] >= USUAL_SHARE * state["n_calm"]) & (
            (slots[0] > 0) | (not state["is_warm"])
        )
        shares = np.bincount(slots[1][was_usual], minlength=len(usual)) / len(shown)
        np.maximum(usual, shares * state["n_calm"], out=usual)
        if not state["is_warm"]:
            usual[0] = np.mean(settled < 0) * state["n_calm"]

    def fade(self, n_rows: int, known: Ints) -> None:
        state = self.progress[0]
        turns = n_rows / max(state["pace"], 1)
        self.tallies["usual"] *= 0.5 ** (turns / _USUAL_TURNS)
        state["n_calm"] *= 0.5 ** (turns / _USUAL_TURNS)
        if len(self.tallies) > 2 * len(known) + 100:
            self.tallies = self.tallies[np.isin(self.tallies["cluster"], [-1, *known])]

    def is_sweep_due(self) -> bool:
        """Keys that have stopped are looked for once in each turn of all keys."""
        state = self.progress[0]
        if state["n_rows"] < state["next_sweep"]:
            return False
        state["next_sweep"] = state["n_rows"] + state["pace"]
        return True

    def turns_missed(self, numbers: Ints) -> Floats:
        """Return how many rows the other keys have had since each of these keys' last."""
        state = self.progress[0]
        return (state["n_rows"] - self.keys["last_row"][numbers]) / max(state["pace"], 1)

    def forget(self, numbers: Ints) -> None:
        self.keys[numbers] = 0
        self.lines[numbers] = 0
        self.fits[numbers] = 0


@rule_of(Members)
def _each_key_has_its_place(members: Any, settings: Any) -> None:
    require(
        len(set(members.names)) == len(members.names) == len(members.keys), "names and keys differ in number"
    )
    last_rows = members.keys["last_row"][members.keys["n_rows"] > 0]
    require((last_rows < members.progress[0]["n_rows"]).all(), "a row lies in the future")
    clusters = members.tallies["cluster"]
    require(len(clusters) and clusters[0] == -1 and (np.diff(clusters) > 0).all(), "an id is astray")
    turn = members.peers.turn[0]
    require((turn["n_votes"] > 0) == (turn["n_keys"] > 0), "a turn has no votes")

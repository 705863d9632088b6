"""Gaussian clusters that drift, appear, vanish, split, merge and return, in about the unit cube."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from driftnest.datasets.stream import GeneratedStream, TrueEvent, with_noise
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints

KINDS = ("birth", "split", "merge", "death", "return")
# A split or a merge takes this share of the time between changes.
_TRAVEL_SHARE = 0.5


@dataclass
class _Source:
    """One Gaussian. It moves straight between waypoints, and its rows take the label of its current spell."""

    weight: float
    waypoints: list[tuple[float, Floats]]
    spells: list[tuple[int, int]] = field(default_factory=list)  # First row and label; -1 is silence.

    @property
    def label(self) -> int:
        return self.spells[-1][1]

    @property
    def place(self) -> Floats:
        return self.waypoints[-1][1]

    def travel(self, start: int, stop: int, place: Floats) -> None:
        self.waypoints += [(start, self.place), (stop, place)]


class _Script:
    """Lays out where each source is, and when. Drift is added later, and moves all sources together."""

    def __init__(self, n_features: int, n_clusters: int, random: np.random.Generator) -> None:
        self.random = random
        self.n_features = n_features
        self.sources: list[_Source] = []
        self.events: list[TrueEvent] = []
        self.dead: list[tuple[int, _Source]] = []
        for _ in range(n_clusters):
            self.birth(0, 0)

    def _living(self) -> list[_Source]:
        return [source for source in self.sources if source.label >= 0]

    def _free_place(self, near: Floats | None = None) -> Floats:
        """Return a roomy place. With ``near``, one that can be reached without passing another cluster."""
        candidates = self.random.uniform(0.15, 0.85, (200, self.n_features))
        taken = np.array([source.place for source in self._living() + [source for _, source in self.dead]])
        if not len(taken):
            return candidates[0]
        gaps = np.linalg.norm(candidates[:, None] - taken, axis=2)
        room = gaps.min(axis=1)
        if near is not None:
            room = np.where(np.linalg.norm(candidates - near, axis=1) <= room + 1e-9, room, room / 100)
        return candidates[room.argmax()]

    def birth(self, row: int, travel: int) -> None:
        label = len(self.sources)
        self.sources.append(
            _Source(self.random.uniform(0.8, 1.2), [(0, self._free_place())], [(0, -1), (row, label)])
        )
        self.events.append(TrueEvent("birth", label, (), row))

    def split(self, row: int, travel: int) -> None:
        parent = max(self._living(), key=lambda source: source.weight)
        label = len(self.sources)
        parted = row + travel // 3
        child = _Source(
            0.6 * parent.weight, [(0, parent.place)], [(0, -1), (row, parent.label), (parted, label)]
        )
        child.travel(row, row + travel, self._free_place(near=parent.place))
        self.sources.append(child)
        self.events.append(TrueEvent("split", parent.label, (label,), parted))

    def merge(self, row: int, travel: int) -> None:
        if len(self._living()) < 2:
            return
        pair = min(
            itertools.combinations(self._living(), 2),
            key=lambda two: float(np.linalg.norm(two[0].place - two[1].place)),
        )
        lighter, heavier = sorted(pair, key=lambda source: source.weight)
        met = row + 2 * travel // 3
        self.events.append(TrueEvent("merge", heavier.label, (lighter.label,), met))
        lighter.travel(row, row + travel, heavier.place)
        lighter.spells += [(met, heavier.label), (row + travel, -1)]

    def death(self, row: int, travel: int) -> None:
        living = self._living()
        if len(living) > 1:
            source = living[self.random.integers(len(living))]
            self.events.append(TrueEvent("death", source.label, (), row))
            self.dead.append((source.label, source))
            source.spells.append((row, -1))

    def come_back(self, row: int, travel: int) -> None:
        if self.dead:
            label, source = self.dead.pop()
            source.spells.append((row, label))
            self.events.append(TrueEvent("return", label, (), row))


def drifting_rbf(
    n_rows: int = 100_000,
    *,
    n_features: int = 2,
    n_clusters: int = 4,
    spread: float = 0.02,
    speed: float = 0.005,
    changes: Sequence[str] = KINDS,
    change_every: int = 10_000,
    noise: float = 0.0,
    seed: int = 0,
) -> GeneratedStream:
    """Return Gaussian clusters that drift, with one change after another.

    Parameters
    ----------
    n_clusters : How many there are at first.
    spread : Each cluster's standard deviation in each feature.
    speed : How far a cluster drifts in 1,000 rows. All circle their homes in step, so they do not collide.
    changes : The kinds of change to make, in turn: "birth", "split", "merge", "death" and "return".
    change_every : The rows between changes.
    noise : The share of rows that are uniform noise.
    """
    unknown = set(changes) - set(KINDS)
    if unknown:
        raise InputError(f"changes may hold {', '.join(KINDS)}; got {unknown.pop()!r}.")
    if min(n_clusters, n_features, change_every) < 1:
        raise InputError("n_clusters, n_features and change_every must be at least 1.")
    random = np.random.default_rng([seed, n_features, n_clusters])
    script = _Script(n_features, n_clusters, random)
    for row, kind in zip(range(change_every, n_rows, change_every), itertools.cycle(changes), strict=False):
        getattr(script, "come_back" if kind == "return" else kind)(row, int(_TRAVEL_SHARE * change_every))
    orbit = 2 * spread
    plane = np.linalg.qr(random.normal(size=(max(n_features, 2), 2)))[0].T[:, :n_features]

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        sources = [
            source
            for source in script.sources
            if source.spells[1][0] <= numbers[-1] and (source.label >= 0 or source.spells[-1][0] > numbers[0])
        ]
        spells = [np.array(source.spells).T for source in sources]
        labels = np.array([names[starts.searchsorted(numbers, "right") - 1] for starts, names in spells])
        shares = np.cumsum((labels >= 0) * np.array([[source.weight] for source in sources]), axis=0)
        chosen = (shares <= random.random(len(numbers)) * shares[-1]).sum(axis=0)
        rows = random.normal(0, spread, (len(numbers), n_features))
        for index, source in enumerate(sources):
            times, places = zip(*source.waypoints, strict=True)
            rows[chosen == index] += np.column_stack(
                [np.interp(numbers[chosen == index], times, axis) for axis in np.transpose(places)]
            )
        angles = numbers * speed / 1000 / orbit
        return rows + orbit * np.column_stack([np.cos(angles), np.sin(angles)]) @ plane, labels[
            chosen, np.arange(len(numbers))
        ]

    events = tuple(event for event in script.events if event.row < n_rows)
    return with_noise(GeneratedStream(n_rows, n_features, seed, draw, events), noise)


def scripted(*, n_features: int = 2, noise: float = 0.0, seed: int = 0) -> GeneratedStream:
    """Return 120,000 rows of three slow clusters, with one change of each kind, 20,000 rows apart."""
    return drifting_rbf(
        120_000, n_features=n_features, n_clusters=3, speed=0.001, change_every=20_000, noise=noise, seed=seed
    )

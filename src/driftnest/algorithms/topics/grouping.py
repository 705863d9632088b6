"""One window's step: group its texts by themselves, merge the groups with the topics, and reassign."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftnest.algorithms.topics.halving import halves
from driftnest.algorithms.topics.merging import Candidates, merged
from driftnest.algorithms.topics.vectors import Likeness, Matrix, sums_by
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import kernel

_NEIGHBORS = 5
_NEAR_COPY = 0.95
_ESTABLISHED = 10


class Rules(NamedTuple):
    """The *level* is how similar a text is to its nearest neighbors. The first three scale with it."""

    link: float  # The mean similarity within a first group, as a share of the level.
    join: float  # The cosine with which a text adds to a topic, as a share of the level's root.
    keep: float  # The cosine with which a text only takes a topic's label.
    merge: float  # The cosine between two groups' true means at which they are one.
    merge_known: float  # The same for two established topics.
    split: float  # The share of `merge` below which two halves part.
    prior: float  # A small group is taken to hold this many more pairs, as similar as the level.
    n_rounds: int

    def at_granularity(self, granularity: float) -> "Rules":
        return self._replace(
            merge=self.merge ** (1 / granularity), merge_known=self.merge_known ** (1 / granularity)
        )


# Texts on one subject share few of their words, but most of their embedding.
FOR_TERMS = Rules(link=0.3, join=0.2, keep=0.06, merge=0.2, merge_known=0.6, split=0.8, prior=0.7, n_rounds=3)
FOR_EMBEDDINGS = Rules(
    link=0.42, join=0.65, keep=0.25, merge=0.6, merge_known=0.65, split=0.7, prior=8, n_rounds=2
)


@dataclass
class Groups:
    """The topics before this window, followed by the window's own groups."""

    sums: Matrix
    sizes: Floats  # The different texts in each sum.
    ids: Ints  # Or -1.
    of_texts: Ints  # Each text's group, or -1.
    likeness: Likeness = field(default_factory=Likeness)

    def with_texts(self, texts: Matrix) -> tuple[Matrix, Floats]:
        counts = np.bincount(self.of_texts + 1, minlength=len(self.ids) + 1)[1:]
        return sums_by(self.of_texts, len(self.ids), texts, base=self.sums), self.sizes + counts


def measure_level(similarities: Floats) -> float:
    """Return the level, ignoring near copies and texts that resemble no other."""
    highest = np.full((len(similarities), min(_NEIGHBORS, max(len(similarities) // 8, 1))), -np.inf)
    _keep_highest(similarities, highest)
    nearest = highest.mean(axis=1)
    return float(nearest[nearest > 0].mean()) if (nearest > 0).any() else 0.5


@kernel
def _keep_highest(similarities: Floats, highest: Floats) -> None:
    """Write each text's highest similarities, in rising order. That with a near copy counts as 0."""
    for text in range(len(similarities)):
        kept = highest[text]
        lowest = kept[0]
        for value in similarities[text]:
            if value > lowest:
                value = value if value <= _NEAR_COPY else 0.0
                place = 0
                while place < len(kept) and kept[place] < value:
                    kept[max(place - 1, 0)] = kept[place]
                    kept[place] = value
                    place += 1
                lowest = kept[0]


def merge_groups(groups: Groups, texts: Matrix, level: float, rules: Rules) -> dict[int, int]:
    """Return the id that absorbed each other id. Of two groups, a topic lasts, or else the larger."""
    sums, sizes = groups.with_texts(texts)
    ids = groups.ids
    candidates = Candidates(
        gram=groups.likeness.products(sums, sums),
        sizes=sizes,
        known=((ids >= 0) & (groups.sizes >= _ESTABLISHED)).astype(np.float64),
        ranks=groups.sizes + (ids >= 0) * (groups.sizes.max() + 1),
        merge=rules.merge,
        extra=rules.merge_known - rules.merge,
        prior=float(rules.prior),
        level=level,
    )
    targets = merged(candidates)
    is_alive = sizes > 0
    is_absorbed = (targets != np.arange(len(ids))) & (ids >= 0)
    absorbed = dict(zip(ids[is_absorbed].tolist(), ids[targets[is_absorbed]].tolist(), strict=True))
    new_indices = np.append(np.where(is_alive[targets], is_alive.cumsum()[targets] - 1, -1), -1)
    n_alive = int(is_alive.sum())
    is_kept = new_indices[:-1] >= 0
    groups.sums = sums_by(new_indices[:-1], n_alive, groups.sums)
    groups.ids = ids[is_alive]
    groups.sizes = np.bincount(new_indices[:-1][is_kept], groups.sizes[is_kept], n_alive).astype(np.float64)
    groups.of_texts = new_indices[groups.of_texts]
    return absorbed


def reassign(groups: Groups, texts: Matrix, is_repeated: Flags, level: float, rules: Rules) -> Floats:
    """Move each text to its most similar group. Return the cosines, in a row for each group."""
    sums, sizes = groups.with_texts(texts)
    cosines = groups.likeness.products(sums, texts)
    _to_cosines(cosines, groups.likeness.squared_lengths(sums), sizes, groups.of_texts)
    nearest, best = most_similar(cosines, np.arange(len(sizes)))
    nearest[~(best > rules.join * level**0.5)] = -1
    groups.of_texts = np.where(is_repeated & (nearest < 0), groups.of_texts, nearest)
    return cosines


@kernel
def _to_cosines(dots: Floats, squares: Floats, sizes: Floats, of_texts: Ints) -> None:
    """A text does not count toward its own group, or it would never leave a small one."""
    for group in range(len(dots)):
        scale = 1 / np.sqrt(squares[group] + 1e-9)
        line = dots[group]
        for text in range(len(line)):
            line[text] *= scale
    for text in range(len(of_texts)):
        group = of_texts[text]
        if group >= 0:
            dot = dots[group, text] * np.sqrt(squares[group] + 1e-9)
            without = (dot - 1) / np.sqrt(max(squares[group] - 2 * dot + 1, 1e-3))
            dots[group, text] = without if sizes[group] > 1 else 0.0


def most_similar(cosines: Floats, groups: Ints) -> tuple[Ints, Floats]:
    """Return the first of these groups with which each text has its highest cosine, and that cosine."""
    nearest = np.full(cosines.shape[1], -1)
    best = np.full(cosines.shape[1], -1.0)
    _keep_most_similar(cosines, groups, nearest, best)
    return nearest, best


@kernel
def _keep_most_similar(cosines: Floats, groups: Ints, nearest: Ints, best: Floats) -> None:
    for group in groups:
        line = cosines[group]
        for text in range(len(line)):
            nearest[text] = group if line[text] > best[text] else nearest[text]
            best[text] = line[text] if line[text] > best[text] else best[text]


def split_groups(
    groups: Groups, similarities: Floats, fewest: float, level: float, rules: Rules
) -> dict[int, int]:
    """Split each group whose texts fall into two halves that would not merge. Return each new group's source.

    A mixed group is a little like everything, so it would go on growing. The larger half keeps the group,
    but not its earlier sum, which is mixed too.
    """
    n_before = len(groups.ids)
    sources = dict[int, int]()
    waiting = np.flatnonzero(np.bincount(groups.of_texts + 1, minlength=1)[1:] >= 2 * fewest).tolist()
    while waiting:
        group = waiting.pop()
        members = np.flatnonzero(groups.of_texts == group)
        if len(members) < 2 * fewest:
            continue
        side, pairs = halves(similarities, members)
        n_first = int(side.sum())
        sizes = n_first, len(side) - n_first
        if min(sizes) >= fewest and _are_apart(pairs.tolist(), sizes, level, rules):
            smaller_side = side if sizes[0] < sizes[1] else ~side
            new = n_before + len(sources)
            groups.of_texts[members[smaller_side]] = new
            sources[new] = sources.get(group, group)
            waiting += [group, new]
    if sources:
        new_indices = np.where(np.isin(np.arange(n_before), list(sources.values())), -1, np.arange(n_before))
        n_new = len(sources)
        groups.sums = sums_by(new_indices, n_before + n_new, groups.sums)
        groups.sizes = np.pad(np.where(new_indices >= 0, groups.sizes, 0.0), (0, n_new))
        groups.ids = np.pad(groups.ids, (0, n_new), constant_values=-1)
    return sources


def _are_apart(pairs: list[list[float]], sizes: tuple[int, int], level: float, rules: Rules) -> bool:
    """``pairs`` are the summed similarities within and between two halves."""
    first, second = (
        max(pairs[half][half] + rules.prior * level, 1e-9) / (size * (size - 1) + rules.prior)
        for half, size in enumerate(sizes)
    )
    return pairs[0][1] / (sizes[0] * sizes[1]) < rules.split * rules.merge * (first * second) ** 0.5

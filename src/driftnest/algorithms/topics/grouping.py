"""One window's step: group its texts by themselves, merge the groups with the topics, and reassign."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from driftnest.algorithms.topics.vectors import Likeness, Matrix, sums_by
from driftnest.kernels.arrays import Floats, Ints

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
        return self.sums + sums_by(self.of_texts, len(self.ids), texts), self.sizes + counts


def measure_level(similarities: Floats) -> float:
    """Return the level, ignoring near copies and texts that resemble no other."""
    others = similarities.astype(np.float32)
    others *= others <= _NEAR_COPY
    others.sort()
    n_nearest = min(_NEIGHBORS, max(len(others) // 8, 1))
    nearest = others[:, -n_nearest:].mean(axis=1, dtype=np.float64)
    return float(nearest[nearest > 0].mean()) if (nearest > 0).any() else 0.5


def first_groups(similarities: Floats, level: float, rules: Rules) -> Ints:
    if len(similarities) < 2:
        return np.zeros(len(similarities), np.int64)
    distances = squareform(similarities, checks=False)
    np.subtract(1, distances, out=distances)
    tree = linkage(distances.clip(0, out=distances), "average")
    return fcluster(tree, 1 - rules.link * level, "distance").astype(np.int64) - 1


def merge_groups(groups: Groups, texts: Matrix, level: float, rules: Rules) -> dict[int, int]:
    """Merge the most similar pair while any is similar enough. Return the id that absorbed each other id.

    The mean of a few texts is mostly noise, which makes it look unlike any other. So the mean similarity
    between two groups is divided by those within them, which estimates the cosine of their true means.
    """
    sums, sizes = groups.with_texts(texts)
    gram = groups.likeness.products(sums, sums)
    is_alive = sizes > 0
    targets = np.arange(len(sizes))
    ids = groups.ids
    is_known = (ids >= 0) & (groups.sizes >= _ESTABLISHED)

    def lengths(squares: Floats, counts: Floats) -> Floats:
        within = (squares - counts + rules.prior * level) / (counts * (counts - 1) + rules.prior)
        return np.sqrt(np.maximum(within, 1e-9)) * np.maximum(counts, 1e-9)

    norms = np.where(is_alive, lengths(gram.diagonal(), sizes), np.inf)
    extra = rules.merge_known - rules.merge
    cosines = gram / norms / norms[:, None] - extra * (is_known & is_known[:, None])
    np.fill_diagonal(cosines, -1)
    best = cosines.max(axis=1)  # Upper bounds, each corrected when it is the highest.
    while True:
        one = int(best.argmax())
        if not best[one] > rules.merge:
            break
        other = int(cosines[one].argmax())
        if cosines[one, other] < best[one]:
            best[one] = cosines[one, other]
            continue
        if (ids[other] >= 0, groups.sizes[other]) > (ids[one] >= 0, groups.sizes[one]):
            one, other = other, one
        gram[one] += gram[other]
        gram[one, one] += gram[one, other]
        gram[:, one] = gram[one]
        targets[targets == other] = one
        sizes[one] += sizes[other]
        norms[one] = lengths(gram[one, one], sizes[one])
        norms[other] = np.inf
        is_alive[other] = False
        row = gram[one] / norms / norms[one] - extra * (is_known & is_known[one])
        row[one] = -1
        cosines[one] = row
        cosines[:, one] = row
        cosines[:, other] = -1
        np.maximum(best, row, out=best)
        best[one] = row.max()
        best[other] = -1

    absorbed = {
        int(ids[old]): int(ids[new]) for old, new in enumerate(targets) if old != new and ids[old] >= 0
    }
    new_indices = np.append(np.where(is_alive[targets], is_alive.cumsum()[targets] - 1, -1), -1)
    n_alive = int(is_alive.sum())
    is_kept = new_indices[:-1] >= 0
    groups.sums = sums_by(new_indices[:-1], n_alive, groups.sums)
    groups.ids = ids[is_alive]
    groups.sizes = np.bincount(new_indices[:-1][is_kept], groups.sizes[is_kept], n_alive).astype(np.float64)
    groups.of_texts = new_indices[groups.of_texts]
    return absorbed


def reassign(groups: Groups, texts: Matrix, is_repeated: np.ndarray, level: float, rules: Rules) -> Floats:
    """Move each text to its most similar group, and return its cosine with each.

    A text does not count toward its own group, or it would never leave a small one.
    """
    sums, sizes = groups.with_texts(texts)
    dots = groups.likeness.products(texts, sums)
    squares = groups.likeness.squared_lengths(sums)
    cosines = dots / np.sqrt(squares + 1e-9)
    members = np.flatnonzero(groups.of_texts >= 0)
    current = groups.of_texts[members]
    without = (dots[members, current] - 1) / np.sqrt(
        np.maximum(squares[current] - 2 * dots[members, current] + 1, 1e-3)
    )
    cosines[members, current] = np.where(sizes[current] > 1, without, 0)
    nearest = np.where(cosines.max(axis=1) > rules.join * level**0.5, cosines.argmax(axis=1), -1)
    groups.of_texts = np.where(is_repeated & (nearest < 0), groups.of_texts, nearest)
    return cosines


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
        block = similarities[np.ix_(members, members)]
        np.fill_diagonal(block, 0)
        side = _halves(block)
        sides = np.column_stack([side, ~side]).astype(np.float64)
        sizes = sides.sum(axis=0)
        pairs = sides.T @ block @ sides
        within = np.maximum(pairs.diagonal() + rules.prior * level, 1e-9) / (
            sizes * (sizes - 1) + rules.prior
        )
        if (
            sizes.min() >= fewest
            and pairs[0, 1] / sizes.prod() < rules.split * rules.merge * within.prod() ** 0.5
        ):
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


def _halves(similarities: Floats) -> np.ndarray:
    """Cut along the main direction of difference, which power iteration finds, and refine as 2-means does."""
    means = similarities.mean(axis=0)
    centered = similarities - means - means[:, None] + means.mean()
    direction = centered[np.einsum("ij,ij->i", centered, centered).argmax()]
    for _ in range(20):
        direction = centered @ direction + direction
        direction /= np.linalg.norm(direction) + 1e-300
    side = direction > 0
    for _ in range(3):
        if side.any() and not side.all():
            halves = np.column_stack([side, ~side]).astype(np.float64)
            pulls = similarities @ halves
            pulls /= np.sqrt(np.maximum((halves * pulls).sum(axis=0), 0) + halves.sum(axis=0))
            side = pulls[:, 0] > pulls[:, 1]
    return side

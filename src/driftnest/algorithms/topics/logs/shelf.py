"""Templates of one length, listed by their tokens, so that a line is compared with few of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass, field
from itertools import chain

from driftnest.algorithms.topics.logs.lines import Tokens
from driftnest.algorithms.topics.logs.patterns import OPEN, fewest_shared

Entry = tuple[int, str]  # A position, and the token there.
Covering = tuple[Set[int], Set[int]]  # The templates with an entry, and those with a variable in its place.
_NONE = frozenset[int]()
_FEW = 4  # Comparing with so few costs less than ruling them out.


@dataclass
class Shelf:
    """A search returns all templates that can match, and some that do not."""

    holders: defaultdict[Entry, set[int]] = field(default_factory=lambda: defaultdict(set))

    def add(self, cluster: int, message: Tokens) -> None:
        for entry in _entries(message):
            self.holders[entry].add(cluster)

    def remove(self, cluster: int, message: Tokens) -> None:
        for entry in _entries(message):
            self.holders[entry].discard(cluster)

    def within(self, n_differences: int, message: Tokens) -> Collection[int]:
        """Such a template covers one of any ``n_differences + 1`` tokens, so the rarest ones list it."""
        covering = sorted(map(self._covering, enumerate(message)), key=_size)
        found = _union(covering[: n_differences + 1])
        if len(found) < _FEW:
            return found
        counts = Counter(chain.from_iterable(map(found.intersection, chain.from_iterable(covering))))
        return [cluster for cluster, count in counts.items() if count >= len(message) - n_differences]

    def sharing_ends(self, length: int, message: Tokens) -> set[int]:
        """However the shared tokens are divided between the ends, one of each of these pairs is shared."""
        n_shared = fewest_shared(length, len(message))
        if n_shared >= min(length, len(message)):
            return set()
        fronts = enumerate(message[:n_shared])
        backs = enumerate(message[-n_shared:], length - n_shared)
        pairs = zip(map(self._covering, fronts), map(self._covering, backs), strict=True)
        return _union(min(pairs, key=lambda pair: sum(map(_size, pair))))

    def _covering(self, entry: Entry) -> Covering:
        return self.holders.get(entry, _NONE), self.holders.get((entry[0], OPEN), _NONE)


def _size(covering: Covering) -> int:
    return len(covering[0]) + len(covering[1])


def _union(coverings: Iterable[Covering]) -> set[int]:
    return set().union(*chain.from_iterable(coverings))


def _entries(message: Tokens) -> Iterable[Entry]:
    return enumerate(OPEN if token.endswith(OPEN) else token for token in message)

"""Find the template that a line fits, or those that it differs from in one way."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from driftnest.algorithms.topics.logs.lines import Tokens, header_length, is_word, marks_in
from driftnest.algorithms.topics.logs.masks import VARIABLE
from driftnest.algorithms.topics.logs.patterns import (
    MESSAGE,
    SPAN,
    differences,
    fits,
    parts,
    shared_ends,
)
from driftnest.algorithms.topics.logs.shelf import Shelf

Key = tuple[object, ...]
Messages = dict[int, Tokens]
Kin = dict[tuple[int, ...], list[int]]


class Keys(NamedTuple):
    """Both begin with the marks of the header."""

    length: Key
    ends: Key  # The first word and the last.


@dataclass
class Index:
    messages: dict[Key, Messages] = field(default_factory=dict)  # Under both of their keys.
    shelves: defaultdict[Key, Shelf] = field(default_factory=lambda: defaultdict(Shelf))
    # By `Keys.ends`: the templates with a span, which fit lines of any length, and the lengths of the others.
    spans: dict[Key, set[int]] = field(default_factory=dict)
    lengths: dict[Key, set[int]] = field(default_factory=dict)
    header_lengths: frozenset[int] = frozenset()
    found: dict[str, int] = field(default_factory=dict)  # The ids of masked lines.

    def add(self, cluster: int, template: Tokens) -> None:
        header, message = parts(template)
        keys = _keys(template)
        self.messages.setdefault(keys.ends, {})[cluster] = message
        if SPAN in message:
            self.spans.setdefault(keys.ends, set()).add(cluster)
        else:
            self.messages.setdefault(keys.length, {})[cluster] = message
            self.lengths.setdefault(keys.ends, set()).add(len(message))
            self.shelves[keys.length].add(cluster, message)
        if header[-1:] and header[-1].endswith(f"[{VARIABLE}]:") and len(header) not in self.header_lengths:
            self.header_lengths |= {len(header)}
            self.found.clear()

    def remove(self, cluster: int, template: Tokens) -> None:
        keys = _keys(template)
        for key in keys:
            self.messages.get(key, {}).pop(cluster, None)
        self.spans.get(keys.ends, set()).discard(cluster)
        self.shelves[keys.length].remove(cluster, parts(template)[1])
        self.found.clear()

    def parted(self, tokens: Tokens) -> Tokens:
        length = header_length(tokens, self.header_lengths)
        return *tokens[:length], MESSAGE, *tokens[length:]

    def near(self, template: Tokens) -> Messages:
        by_length, by_ends = (self.messages.get(key, {}) for key in _keys(template))
        return by_length | by_ends

    def fitting(self, line: Tokens) -> int:
        """Return the oldest template that the line fits, or -1."""
        message = parts(line)[1]
        keys = _keys(line)
        near = self._messages(keys.length, self._shelf(keys.length).within(0, message))
        near += self._messages(keys.ends, self.spans.get(keys.ends, ()))
        return min((cluster for cluster, pattern in near if fits(pattern, message)), default=-1)

    def siblings(self, line: Tokens) -> Kin:
        """Group the templates of its length by the positions where it differs: a third of them at most."""
        message = parts(line)[1]
        found = Kin()
        most = sum(map(is_word, message)) // 3
        key = _keys(line).length
        for cluster, pattern in self._messages(key, self._shelf(key).within(most, message)):
            positions = differences(pattern, message, most)
            if positions:
                found.setdefault(positions, []).append(cluster)
        return found

    def cousins(self, line: Tokens) -> Kin:
        """Group templates of any length by how many tokens they share with it at the start and the end."""
        message = parts(line)[1]
        found = Kin()
        keys = _keys(line)
        clusters = set(self.spans.get(keys.ends, ()))
        for length in self.lengths.get(keys.ends, ()):
            clusters |= self._shelf((*keys.length[:-1], length)).sharing_ends(length, message)
        for cluster, pattern in self._messages(keys.ends, clusters):
            ends = shared_ends(pattern, message)
            if ends:
                found.setdefault(ends, []).append(cluster)
        return found

    def _shelf(self, key: Key) -> Shelf:
        return self.shelves.get(key) or Shelf()

    def _messages(self, key: Key, clusters: Iterable[int]) -> list[tuple[int, Tokens]]:
        """Return those of the templates that have this key, oldest first."""
        messages = self.messages.get(key, {})
        return [(cluster, messages[cluster]) for cluster in sorted(clusters) if cluster in messages]


def _keys(template: Tokens) -> Keys:
    header, message = parts(template)
    marks = marks_in(header)
    words = list(filter(is_word, message)) or [""]
    return Keys((*marks, len(message)), (*marks, words[0], words[-1]))

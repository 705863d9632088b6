"""Find the template that a line fits, or those that it differs from in one way."""

from dataclasses import dataclass, field
from typing import NamedTuple

from driftnest.algorithms.topics.logs.lines import Tokens, header_length, is_word, marks_in
from driftnest.algorithms.topics.logs.masks import VARIABLE
from driftnest.algorithms.topics.logs.patterns import (
    MESSAGE,
    OPEN,
    SPAN,
    differences,
    fits,
    parts,
    shared_ends,
)

Messages = dict[int, Tokens]
Kin = dict[tuple[int, ...], list[int]]


class Keys(NamedTuple):
    """Both begin with the marks of the header."""

    length: tuple[object, ...]
    ends: tuple[object, ...]  # The first word and the last.


@dataclass
class Index:
    messages: dict[tuple[object, ...], Messages] = field(default_factory=dict)  # Under both of their keys.
    fixed: dict[int, frozenset[tuple[int, str]]] = field(default_factory=dict)  # To rule most out at once.
    header_lengths: frozenset[int] = frozenset()
    found: dict[str, int] = field(default_factory=dict)  # The ids of masked lines.

    def add(self, cluster: int, template: Tokens) -> None:
        header, message = parts(template)
        start = message[: message.index(SPAN)] if SPAN in message else message
        self.fixed[cluster] = frozenset(each for each in enumerate(start) if not each[1].endswith(OPEN))
        keys = _keys(template)
        # A template with a span fits lines of any length.
        used_keys = [keys.ends] if SPAN in message else list(keys)
        for key in used_keys:
            self.messages.setdefault(key, {})[cluster] = message
        if header[-1:] and header[-1].endswith(f"[{VARIABLE}]:") and len(header) not in self.header_lengths:
            self.header_lengths |= {len(header)}
            self.found.clear()

    def remove(self, cluster: int, template: Tokens) -> None:
        del self.fixed[cluster]
        for key in _keys(template):
            self.messages.get(key, {}).pop(cluster, None)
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
        tokens = set(enumerate(message))
        near = self.near(line)
        return min(
            (each for each in near if self.fixed[each] <= tokens and fits(near[each], message)), default=-1
        )

    def siblings(self, line: Tokens) -> Kin:
        """Group the templates of its length by the positions where it differs: a third of them at most."""
        message = parts(line)[1]
        found = Kin()
        most = sum(map(is_word, message)) // 3
        tokens = set(enumerate(message))
        peers = self.messages.get(_keys(line).length, {})
        for cluster in sorted(each for each in peers if len(self.fixed[each] - tokens) <= most):
            positions = differences(peers[cluster], message, most)
            if positions:
                found.setdefault(positions, []).append(cluster)
        return found

    def cousins(self, line: Tokens) -> Kin:
        """Group templates of any length by how many tokens they share with it at the start and the end."""
        message = parts(line)[1]
        found = Kin()
        for cluster, pattern in sorted(self.messages.get(_keys(line).ends, {}).items()):
            ends = shared_ends(pattern, message)
            if ends:
                found.setdefault(ends, []).append(cluster)
        return found


def _keys(template: Tokens) -> Keys:
    header, message = parts(template)
    marks = marks_in(header)
    words = list(filter(is_word, message)) or [""]
    return Keys((*marks, len(message)), (*marks, words[0], words[-1]))

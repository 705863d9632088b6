"""Log templates. Lines that agree once they are masked share one, and so do those that differ in one way."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple, Self

import numpy as np

from driftnest.algorithms.topics.engine import N_EXAMPLES, N_KEYWORDS, SHOWN_CHARACTERS, About, TextEngine
from driftnest.algorithms.topics.masks import VARIABLE
from driftnest.algorithms.topics.terms import words_of
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Birth, Refresh
from driftnest.storage.schema.topics import TEMPLATES

OPEN = "<**>"  # Ends a token that may go on in any way. People see it as any other variable.
_VARIANTS = (
    3  # One place with this many values is a variable. Two, such as opened and closed, are two messages.
)
_MOST_CACHED = 50_000
Tokens = tuple[str, ...]


class Index(NamedTuple):
    by_length: dict[int, dict[int, Tokens]]
    found: dict[str, int]  # The ids of masked lines.


@dataclass(kw_only=True)
class Templates(TextEngine):
    schema = TEMPLATES

    templates: dict[int, Tokens] = field(default_factory=dict)
    labels: list[int] = field(default_factory=list)  # Of the open rows, as they came.
    founded: dict[int, Tokens] = field(default_factory=dict)  # By the rows that were last held.

    @cached_property
    def index(self) -> Index:
        index = Index({}, {"": -1})
        for cluster, tokens in sorted(self.templates.items()):
            index.by_length.setdefault(len(tokens), {})[cluster] = tokens
        return index

    def hold(self, pairs: np.ndarray, weights: Floats) -> None:
        super().hold(pairs, weights)
        found, self.founded = self.index.found, {}
        self.labels += [
            found[line] if line in found else self._take(line, weight > 0)
            for line, weight in zip(pairs[:, 1].tolist(), weights.tolist(), strict=True)
        ]

    def learn(
        self, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> list[Birth]:
        """A line scores 1 until its template has been through a refresh."""
        labels[:] = self.labels[-len(labels) :]
        scores[:] = [cluster not in self.weights for cluster in labels.tolist()]
        ids, places = np.unique(labels, return_index=True)
        own, nowhere = np.zeros(1, np.int64), np.zeros(1)
        pairs = zip(ids.tolist(), places.tolist(), strict=True)
        return [
            Birth(cluster, place, own, nowhere, nowhere)
            for cluster, place in pairs
            if cluster in self.founded
        ]

    def predict(self, positions: np.ndarray, labels: Ints, scores: Floats) -> None:
        found = self.index.found
        labels[:] = [
            found[line] if line in found else self._take(line, False) for line in positions[:, 1].tolist()
        ]
        scores[:] = labels < 0

    def settle(self, refresh: Refresh) -> Ints:
        ids, places = np.unique(self.labels, return_inverse=True)
        labels = np.array([self.heir_of(cluster) for cluster in ids.tolist()], np.int64)[places]
        for cluster in np.unique(labels[labels >= 0]).tolist():
            about, template = self.about.get(cluster, About()), _shown(self.templates.get(cluster, ()))
            if about.template != template or len(about.rows) < N_EXAMPLES:
                first = self.n_rows - len(labels)
                rows = [
                    row for row in np.flatnonzero(labels == cluster).tolist() if first + row not in about.rows
                ]
                rows = rows[: N_EXAMPLES - len(about.rows)]
                self.about[cluster] = About(
                    _keywords(template),
                    template,
                    about.texts + tuple(self.texts[row][:SHOWN_CHARACTERS] for row in rows),
                    about.rows + tuple(first + row for row in rows),
                )
        self.labels = [] if refresh.closes else labels.tolist()
        return labels

    def forget(self, protected: frozenset[int]) -> None:
        if (n_over := len(self.templates) - self.max_topics) > 0:
            for cluster in sorted(
                self.templates.keys() - protected, key=lambda each: (self.weights[each], each)
            )[:n_over]:
                del self.templates[cluster]
        if n_over > 0 or len(self.index.found) > _MOST_CACHED:
            self.drop_caches()

    def known_ids(self) -> set[int]:
        return set(self.templates)

    def rename(self, new_ids: dict[int, int]) -> None:
        self.templates = {new_ids[old]: tokens for old, tokens in self.templates.items() if old in new_ids}
        self.drop_caches()

    def describe(self, cluster: int, texts: list[str]) -> About:
        template = _shown(self.founded[cluster])
        return About(_keywords(template), template)

    def before_rows(self) -> Self:
        own = {
            "templates": self.templates.copy(),
            "absorbed": self.absorbed.copy(),
            "labels": list(self.labels),
        }
        return replace(super().before_rows(), **own)  # type: ignore[arg-type]

    def _take(self, line: str, learns: bool) -> int:
        tokens = tuple(line.split(" "))
        peers, siblings = self.index.by_length.get(len(tokens), {}), dict[tuple[int, ...], list[int]]()
        most = sum(token != VARIABLE for token in tokens) // 3
        for cluster, template in peers.items():
            places = _differences(template, tokens, most)
            if places == ():
                if learns:
                    self.index.found[line] = cluster
                return cluster
            if places:
                siblings.setdefault(places, []).append(cluster)
        if not learns:
            return -1
        kin = next(
            (group for places, group in siblings.items() if _is_variable(places, group, peers, tokens)), []
        )
        cluster = kin[0] if kin else self.next_id
        self.next_id += not kin
        self.templates[cluster] = general = _general([tokens, *(peers[other] for other in kin)])
        self.index.by_length.setdefault(len(tokens), peers)[cluster] = general
        if not kin:
            self.founded[cluster] = general
        if kin:
            for other in [
                each for each in peers if each != cluster and _differences(general, peers[each], 0) == ()
            ]:
                self.absorbed[other] = cluster
                del self.templates[other], peers[other]
            self.index.found.clear()
        self.index.found.update({"": -1, line: cluster} if not kin else {"": -1})
        return cluster


def _shown(tokens: Tokens) -> str:
    return " ".join(tokens).replace(OPEN, VARIABLE)


def _keywords(template: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words_of(template)))[:N_KEYWORDS]


def _differences(template: Tokens, tokens: Tokens, most: int) -> tuple[int, ...] | None:
    """Return the places at which the tokens do not fit, or None if there are more than ``most``."""
    places = []
    for place, (own, token) in enumerate(zip(template, tokens, strict=True)):
        if own != token and not (own.endswith(OPEN) and token.startswith(own[: -len(OPEN)])):
            places.append(place)
            if len(places) > most:
                return None
    return tuple(places)


def _is_variable(places: tuple[int, ...], group: list[int], peers: dict[int, Tokens], tokens: Tokens) -> bool:
    """A word after `name=`, where another line has a variable, needs no third line."""
    other = peers[group[0]]
    if all(
        VARIABLE in tokens[place] + other[place] and _name(tokens[place], other[place]) for place in places
    ):
        return True
    first_word = next(place for place, token in enumerate(tokens) if token != VARIABLE)
    return len(group) + 1 >= _VARIANTS and first_word not in places


def _name(*tokens: str) -> str:
    start = commonprefix(tokens)  # noqa: RUF071
    return start[: start.rfind("=") + 1]


def _general(lines: list[Tokens]) -> Tokens:
    return tuple(each[0] if len(set(each)) == 1 else _name(*each) + OPEN for each in zip(*lines, strict=True))

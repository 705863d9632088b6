"""Log templates. Lines that agree once they are masked share one, and so do those that differ in one way."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftnest.algorithms.topics.engine import (
    N_EXAMPLES,
    N_KEYWORDS,
    SHOWN_CHARACTERS,
    About,
    TextEngine,
    check_text_engine,
)
from driftnest.algorithms.topics.logs.index import Index
from driftnest.algorithms.topics.logs.lines import Level, Tokens, bonds_of, is_word, level_of, tokens_of
from driftnest.algorithms.topics.logs.masks import INDENT, VARIABLE
from driftnest.algorithms.topics.logs.patterns import MESSAGE, SPAN, fits, general, name_in, parts, shown
from driftnest.algorithms.topics.terms import words_of
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.engine import Birth, Refresh, drop_caches
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import require
from driftnest.storage.values import Id, Label
from driftnest.tracking.ids import IdAllocator

# A position is a variable if it has many values, or a few of which only one lasts. States such as queued,
# started and done are few, and all last.
_MANY_VALUES = 8
_FEW_VALUES = 3
_LASTING_ROWS = 8
_NAMING = re.compile(r"\b(?:for|by|from|of) (?:user|account|host)$")  # What follows is a name, and no state.
_MOST_CACHED = 50_000
# The least severity of an alert about a template of each level.
_SEVERITIES = {Level.WARN: 0.5, Level.ERROR: 0.7, Level.FATAL: 0.85}


@saved
@dataclass(kw_only=True)
class Templates(TextEngine):
    templates: dict[Id, Tokens] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)  # Of the open rows, as they came.
    head: str = ""  # The first line of the latest record.
    # Of the rows that were last held: the templates that they created, those that are the first error of
    # their kind, and which rows continue a record.
    created: Unsaved[dict[int, Tokens]] = field(default_factory=dict)
    first_errors: Unsaved[frozenset[int]] = frozenset()
    continues: Unsaved[Flags] = field(default_factory=lambda: np.zeros(0, bool))

    @cached_property
    def index(self) -> Index:
        index = Index()
        for cluster, template in self.templates.items():
            index.add(cluster, template)
        return index

    def hold(self, pairs: np.ndarray, weights: Floats, ids: IdAllocator) -> None:
        super().hold(pairs, weights, ids)
        self.created = {}
        self.first_errors = frozenset()
        lines, self.continues = _heads(pairs[:, 1].tolist(), self.head)
        found = self.index.found
        self.head = lines[-1]
        self.labels += [
            found[line] if line in found else self._take(line, ids if weight > 0 else None)
            for line, weight in zip(lines, np.where(self.continues, 0.0, weights).tolist(), strict=True)
        ]

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        """A line scores 1 until its template has been through a refresh."""
        labels[:] = self.labels[-len(labels) :]
        clusters, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
        scores[:] = np.array([cluster not in self.weights for cluster in clusters.tolist()])[inverse]
        itself = np.zeros(1, np.int64)
        nowhere = np.zeros(1)
        pairs = zip(first_rows.tolist(), clusters.tolist(), strict=True)
        return [
            Birth(cluster, row, itself, nowhere, nowhere, self._urgency(cluster))
            for row, cluster in sorted(pairs)
            if cluster in self.created
        ]

    def predict(self, positions: np.ndarray, labels: Ints, scores: Floats) -> None:
        found = self.index.found
        lines = _heads(positions[:, 1].tolist(), "")[0]
        labels[:] = [found[line] if line in found else self._take(line, None) for line in lines]
        scores[:] = labels < 0

    def settle(self, refresh: Refresh) -> Ints:
        if refresh.closes:
            self._join_rare(Counter(self.weights if refresh.window_number else {}))
        ids, inverse = np.unique(self.labels, return_inverse=True)
        labels = np.array([self.heir_of(cluster) for cluster in ids.tolist()], np.int64)[inverse]
        for cluster in np.unique(labels[labels >= 0]).tolist():
            about = self.about.get(cluster, About())
            template = shown(self.templates.get(cluster, ()))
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
        n_over = len(self.templates) - self.max_topics
        if n_over > 0:
            for cluster in sorted(
                self.templates.keys() - protected, key=lambda each: (self.weights[each], each)
            )[:n_over]:
                del self.templates[cluster]
        if n_over > 0 or len(self.index.found) > _MOST_CACHED:
            drop_caches(self)

    def known_ids(self) -> set[int]:
        return set(self.templates)

    def rename(self, new_ids: dict[int, int]) -> None:
        self.templates = {new_ids[old]: tokens for old, tokens in self.templates.items() if old in new_ids}
        drop_caches(self)

    def describe(self, cluster: int, texts: list[str]) -> About:
        template = shown(self.created[cluster])
        return About(_keywords(template), template)

    def continued(self, pairs: np.ndarray | None) -> Flags:
        return self.continues if pairs is None else _heads(pairs[:, 1].tolist(), "")[1]

    def least_severity(self, cluster: int) -> float:
        return _SEVERITIES.get(_level(self.templates.get(self.heir_of(cluster), ())), 0.0)

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin.templates = self.templates.copy()
        twin.absorbed = self.absorbed.copy()
        twin.labels = list(self.labels)
        return twin

    def _urgency(self, cluster: int) -> int:
        if cluster not in self.first_errors:
            return 0
        return _level(self.created[cluster]) - Level.WARN

    def _take(self, text: str, ids: IdAllocator | None) -> int:
        """Return a line's id, or -1. Without ``ids``, nothing is learned."""
        if text in ("", INDENT):
            return -1
        line = self.index.parted(tokens_of(text))
        cluster = self.index.fitting(line)
        if ids and cluster < 0:
            return self._generalize_or_create(line, ids)
        if ids:
            known_header, message = parts(self.templates[cluster])
            header = parts(line)[0]
            if known_header != header and len(known_header) == len(header):
                self.templates[cluster] = *general([known_header, header]), MESSAGE, *message
            self.index.found[text] = cluster
        return cluster

    def _generalize_or_create(self, line: Tokens, ids: IdAllocator) -> int:
        """Generalize similar templates so that they fit a new line, or else create a template for it."""
        message = parts(line)[1]
        siblings = self.index.siblings(line)
        cousins = self.index.cousins(line)
        for positions, kin in siblings.items():
            others = [parts(self.templates[cluster])[1] for cluster in kin]
            # A word after `name=`, where another line has a variable, needs no further lines.
            pairs = [(message[position], others[0][position]) for position in positions]
            is_named = all(_NAMING.search(" ".join(message[:position])) for position in positions)
            if len(kin) + 1 >= (_FEW_VALUES if is_named else _MANY_VALUES) or all(
                VARIABLE in "".join(two) and name_in(*two) for two in pairs
            ):
                return self._join(kin[0], general([message, *others]))
        for (start, end), kin in cousins.items():
            if len(kin) + 1 >= _MANY_VALUES and len({len(self.templates[cluster]) for cluster in kin}) > 2:
                return self._join(kin[0], (*message[:start], SPAN, *message[-end:]))
        cluster = ids.issue()
        self.templates[cluster] = line
        self.created[cluster] = line
        self.index.add(cluster, line)
        if _level(line) >= Level.ERROR and not siblings | cousins:
            self.first_errors |= {cluster}
        return cluster

    def _join(self, cluster: int, message: Tokens) -> int:
        """Give a template a wider message, and let it absorb those that then fit it."""
        template = *parts(self.templates[cluster])[0], MESSAGE, *message
        near = self.index.near(self.templates[cluster]) | self.index.near(template)
        for other in sorted(near):
            if other == cluster or fits(message, near[other]):
                self.index.remove(other, self.templates.pop(other))
                if other != cluster:
                    self.absorbed[other] = cluster
        self.templates[cluster] = template
        self.index.add(cluster, template)
        return cluster

    def _join_rare(self, counts: Counter[int]) -> None:
        """At the end of a window, join the templates that differ only in rarely seen values."""
        counts.update(map(self.heir_of, self.labels) if self.absorbed else self.labels)
        for cluster in sorted(set(self.labels)):
            if cluster not in self.templates or counts[cluster] >= _LASTING_ROWS:
                continue
            message = parts(self.templates[cluster])[1]
            first_word = next((position for position, token in enumerate(message) if is_word(token)), 0)
            for positions, kin in self.index.siblings(self.templates[cluster]).items():
                n_lasting = sum(counts[each] >= _LASTING_ROWS for each in kin)
                if len(kin) + 1 >= _FEW_VALUES and n_lasting < 2 and first_word not in positions:
                    others = [parts(self.templates[each])[1] for each in kin]
                    self._join(min(cluster, *kin), general([message, *others]))
                    break


@rule_of(Templates)
def _the_templates_fit(engine: Any, settings: Any) -> None:
    check_text_engine(engine, settings, set(engine.templates), str, 0)
    require(all(MESSAGE in tokens for tokens in engine.templates.values()), "a template has no message")
    require(len(engine.labels) == len(engine.texts), "the open labels differ in number")
    require(set(engine.labels) <= {-1, *engine.templates, *engine.absorbed}, "a label has no template")
    require(set(engine.absorbed.values()) <= {*engine.templates, *engine.absorbed}, "an id has no heir")


def _heads(lines: list[str], head: str) -> tuple[list[str], Flags]:
    """Replace each continuation line with its record's first line. Also return which were replaced."""
    continues = np.zeros(len(lines), bool)
    takes = bonds_of(head).takes
    for row, (bond, next_takes) in enumerate(map(bonds_of, lines)):
        if bond <= takes:
            lines[row] = lines[row - 1] if row else head
            continues[row] = True
        else:
            takes = next_takes
    return lines, continues


def _keywords(template: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words_of(template)))[:N_KEYWORDS]


def _level(template: Tokens) -> Level:
    return level_of(tuple(token for token in template if token != MESSAGE))

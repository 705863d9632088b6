"""Topics as running sums of unit vectors."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Self

import numpy as np

from driftnest.algorithms.topics import grouping, vectors
from driftnest.algorithms.topics.engine import (
    N_EXAMPLES,
    N_KEYWORDS,
    SHOWN_CHARACTERS,
    About,
    TextEngine,
    check_text_engine,
)
from driftnest.algorithms.topics.filler import filler_share
from driftnest.algorithms.topics.grouping import Groups
from driftnest.algorithms.topics.linkage import average_linkage
from driftnest.algorithms.topics.sparse import Sparse
from driftnest.algorithms.topics.terms import stem, terms_of, words_of
from driftnest.algorithms.topics.vectors import Matrix, Vocabulary
from driftnest.errors import InputError
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.engine import Refresh, drop_caches
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import Array, Maybe, integer, real, require
from driftnest.storage.values import COUNT, LABEL
from driftnest.tracking.identities import inherited, renumbered
from driftnest.tracking.ids import IdAllocator

_TERMS_IN_A_TOPIC = 400
_WORDS_COUNTED = 40
_MOST_CANDIDATES = 300
_TEXTS = ""  # The key under which word counts hold the number of texts.
_WINDOWS_FOR_KEYWORDS = 8  # A topic with many texts has its words counted once in so many.
_NEARLY_ALL = 0.9
_FEWEST_FOR_ADVICE = 200
_MOST_TEXTS = 1000  # A sum counts for no more, so that a topic can drift.
_CENTERING = 0.7
_LEAST_LEVEL = 0.25
_LEVEL_TEXTS = 20_000
# Cosine thresholds for outliers. They correspond to `join` and `link` in `grouping.Rules`.
_STRANGE = 0.45
_ALIKE = 0.6


@saved
@dataclass(frozen=True)
class Memory:
    """The sums are stored as a CSR matrix. For embeddings they have every entry, so no columns are stored."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    values: Annotated[Floats, Array(real(-1e9, 1e9), "values")] = field(default_factory=lambda: np.zeros(0))
    columns: Annotated[Ints, Array(COUNT, "columns")] = field(default_factory=lambda: np.zeros(0, np.int64))
    ends: Annotated[Ints, Array(COUNT, "ends")] = field(default_factory=lambda: np.zeros(1, np.int64))
    sizes: Annotated[Floats, Array(real(0, 1e9), "topics")] = field(default_factory=lambda: np.zeros(0))
    # -1 while a topic is too small.
    ids: Annotated[Ints, Array(LABEL, "topics")] = field(default_factory=lambda: np.zeros(0, np.int64))
    # Of the embeddings. It is empty for terms.
    mean: Annotated[Floats, Array(real(-2, 2), "width")] = field(default_factory=lambda: np.zeros(0))
    centering: Annotated[float, real(0, 1)] = 0.0
    level: Annotated[float, real(1e-300, 1)] = 0.5

    def sums(self, n_more: int = 0) -> Matrix:
        if len(self.mean):
            return np.pad(self.values.reshape(len(self.ids), len(self.mean)), ((0, n_more), (0, 0)))
        ends = np.append(self.ends, np.full(n_more, self.ends[-1]))
        return Sparse(self.values, self.columns, ends, len(self.vocabulary.counts))

    def with_sums(self, sums: Matrix, sizes: Floats, ids: Ints) -> Self:
        if len(self.mean):
            return replace(self, values=sums.ravel(), sizes=sizes, ids=ids)
        values, columns, ends, _ = vectors.heaviest_terms(sums, _TERMS_IN_A_TOPIC)
        return replace(self, values=values, columns=columns, ends=ends, sizes=sizes, ids=ids)

    @property
    def likeness(self) -> vectors.Likeness:
        return vectors.Likeness(None if len(self.mean) else self.vocabulary.common * self.centering**0.5)

    def matrix(self, contents: list[Any]) -> Matrix:
        if len(self.mean):
            return vectors.centered(contents, self.centering * self.mean)
        return self.likeness.units(self.vocabulary.weighted(contents))


@rule_of(Memory)
def _the_sums_are_a_matrix(memory: Any, settings: Any) -> None:
    """Kernels do not check the indices of a CSR matrix."""
    ends = memory.ends
    n_topics = len(memory.ids)
    if len(memory.mean):
        require(len(memory.values) == n_topics * len(memory.mean), "the sums have the wrong shape")
        return
    require(
        len(ends) == n_topics + 1 and ends[0] == 0 and (np.diff(ends) >= 0).all(), "the sums are out of order"
    )
    require(ends[-1] == len(memory.values) == len(memory.columns), "the sums have the wrong shape")
    require((memory.columns < len(memory.vocabulary.counts)).all(), "a column is out of range")


@saved
@dataclass(kw_only=True)
class Topics(TextEngine):
    granularity: Unsaved[float]
    memory: Memory = field(default_factory=Memory)
    # Of the embeddings, or 0 for terms. None before the first row.
    width: Annotated[int | None, Maybe(integer(0, 20_000))] = None

    @property
    def rules(self) -> grouping.Rules:
        return (grouping.FOR_EMBEDDINGS if self.width else grouping.FOR_TERMS).at_granularity(
            self.granularity
        )

    def hold(self, pairs: np.ndarray, weights: Floats, ids: IdAllocator) -> None:
        self.width = self.checked_width(pairs)
        super().hold(pairs, weights, ids)

    def checked_width(self, pairs: np.ndarray) -> int | None:
        if not len(pairs):
            return self.width
        width = 0 if isinstance(pairs[0, 1], dict) else len(pairs[0, 1])
        if self.width not in (None, width):
            began, now = (
                f"embeddings of {each} numbers" if each else "terms" for each in (self.width, width)
            )
            raise InputError(f"This stream began with {began}, so it cannot take {now}.")
        return width

    def known_ids(self) -> set[int]:
        return set(self.memory.ids.tolist()) - {-1}

    @cached_property
    def index(self) -> tuple[Matrix, Ints]:
        is_topic = self.memory.ids >= 0
        sums = self.memory.sums()
        lengths = np.sqrt(self.memory.likeness.squared_lengths(sums) + 1e-9)
        return vectors.selected(sums, is_topic, 1 / lengths), self.memory.ids[is_topic]

    def predict(self, positions: np.ndarray, labels: Ints, scores: Floats) -> None:
        """The score passes 0.5 where a text stops being labeled."""
        labels[:] = -1
        scores[:] = 1.0
        units, ids = self.index
        if not len(ids):
            return
        least = self.rules.keep * self.memory.level**0.5
        for start in range(0, len(positions), 2000):
            part = slice(start, start + 2000)
            # Rounding hides that a dense product's last bits depend on how many rows it has.
            cosines = self.memory.likeness.products(units, self.memory.matrix(positions[part, 1].tolist()))
            nearest, best = grouping.most_similar(
                cosines.round(9) if self.width else cosines, np.arange(len(ids))
            )
            labels[part] = np.where(best >= least, ids[nearest], -1)
            scores[part] = np.interp(best, [0, least, 1], [1, 0.5, 0])

    def likeness(self, pairs: np.ndarray) -> dict[int, float]:
        units, ids = self.index
        if not len(ids):
            return {}
        cosines = self.memory.likeness.products(units, self.memory.matrix([pairs[0, 1]]))[:, 0]
        return dict(zip(ids.tolist(), cosines.clip(0, 1).tolist(), strict=True))

    def strange_score(self) -> float:
        scale = self.memory.level**0.5
        least = self.rules.keep * scale
        fit = max(self.rules.join, _STRANGE) * scale
        return float(np.interp(fit, [least, 1], [0.5, 0]))

    def are_alike(self, contents: list[Any], others: list[Any]) -> Flags:
        memory = self.memory
        if not self.width:  # A new topic often has terms that the vocabulary lacks.
            columns = dict.fromkeys(chain.from_iterable(contents + others), 0)
            known = memory.vocabulary.columns_of(columns)
            counts = np.append(memory.vocabulary.counts, 0)[known]
            indices = {term: index for index, term in enumerate(columns)}
            vocabulary = Vocabulary(indices, counts, memory.vocabulary.n_texts)
            # Keep the full vocabulary's common direction, so that other texts do not affect the result.
            vocabulary.__dict__["common"] = memory.vocabulary.common[known]
            memory = replace(memory, vocabulary=vocabulary)
        if self.width and not len(memory.mean):
            return super().are_alike(contents, others)
        return (
            memory.likeness.products(memory.matrix(contents), memory.matrix(others)).round(9)
            > _ALIKE * memory.level
        )

    def settle(self, refresh: Refresh) -> Ints:
        weights = refresh.weights[-refresh.n_new :]
        is_first = not refresh.window_number
        firsts, copies = self._distinct(weights)
        labels = np.full(len(weights), -1)
        if is_first:
            self.memory = Memory()
        drop_caches(self)
        if len(firsts):
            counts = np.bincount(copies[copies >= 0], weights[copies >= 0]).astype(np.float64)
            text_ids, fits = self._learn(firsts, counts, copies, refresh)
            labels = np.append(text_ids, -1)[copies]
            self._describe(text_ids, fits, firsts, refresh.window_number)
            self.advice = self._advice_on(text_ids) if is_first else ""
        unweighted = np.flatnonzero(weights == 0)
        if len(unweighted):
            labels[unweighted] = [self.label_of(self.contents[row]) for row in unweighted.tolist()]
        return labels

    def forget(self, protected: frozenset[int]) -> None:
        memory = self.memory
        ids = self.memory.ids
        ranks = [
            np.inf if cluster in protected else self.weights.get(cluster, 0.0) for cluster in ids.tolist()
        ]
        topics = [index for index in np.argsort(ranks, kind="stable")[::-1].tolist() if ids[index] >= 0]
        kept = [
            index for rank, index in enumerate(topics) if rank < self.max_topics or ranks[index] == np.inf
        ]
        candidates = np.flatnonzero((ids < 0) & (memory.sizes >= 2))[-_MOST_CANDIDATES:]
        chosen = np.zeros(len(ids), bool)
        chosen[kept] = True
        chosen[candidates] = True
        sums = vectors.selected(memory.sums(), chosen)
        if len(memory.vocabulary.counts) > vectors.MAX_TERMS:
            vocabulary, new_columns = memory.vocabulary.pruned(memory.columns)
            memory = replace(memory, vocabulary=vocabulary)
            if not self.width:
                columns = new_columns[sums.columns]
                sums = sums._replace(columns=columns).where(columns >= 0)
        self.memory = memory.with_sums(sums, memory.sizes[chosen], ids[chosen])
        drop_caches(self)

    def rename(self, new_ids: dict[int, int]) -> None:
        self.memory = replace(self.memory, ids=renumbered(self.memory.ids, new_ids))
        drop_caches(self)

    def describe(self, cluster: int, texts: list[str]) -> About:
        return About(_keywords(self._ranked(_word_counts(texts))))

    def _advice_on(self, labels: Ints) -> str:
        share = np.bincount(labels[labels >= 0], minlength=1).max() / len(labels)
        if share < _NEARLY_ALL or len(labels) < _FEWEST_FOR_ADVICE:
            return ""
        return (
            f"One topic takes nearly everything: {share:.0%} of {len(labels):,} texts. If they are on "
            "several subjects, raise granularity, or use a sentence encoder. For a log, use the encoder log."
        )

    def _distinct(self, weights: Floats) -> tuple[list[int], Ints]:
        """Return the first row of each different content, and each row's index among those, or -1."""
        first_rows: dict[Any, int] = {}
        originals = []
        for row, (content, weight) in enumerate(zip(self.contents, weights.tolist(), strict=True)):
            if weight > 0 and (content.any() if self.width else content):
                key = content.tobytes() if self.width else (*content, *content.values())
                originals.append(first_rows.setdefault(key, row))
            else:
                originals.append(-1)
        firsts = list(first_rows.values())
        return firsts, np.searchsorted(firsts, originals, "right") - 1

    def _learn(
        self, firsts: list[int], counts: Floats, copies: Ints, refresh: Refresh
    ) -> tuple[Ints, Floats]:
        """Return each different text's id, and its cosine with that topic."""
        texts, similarities = self._vectorize(firsts)
        memory = self.memory
        rules = self.rules
        new_groups = average_linkage(similarities, rules.link * memory.level)
        n_new = int(new_groups.max()) + 1
        ids = np.pad(memory.ids, (0, n_new), constant_values=-1)
        groups = Groups(
            memory.sums(n_new),
            np.pad(memory.sizes, (0, n_new)),
            ids,
            new_groups + len(memory.ids),
            memory.likeness,
        )
        for _ in range(rules.n_rounds):
            if not groups.sizes.any() and groups.of_texts.max() < 0:
                break
            self.absorbed |= grouping.merge_groups(groups, texts, memory.level, rules)
            cosines = grouping.reassign(groups, texts, counts > 1, memory.level, rules)
        fewest = max(self.min_cluster_size, 5)
        sources = grouping.split_groups(groups, similarities, fewest, memory.level, rules)
        if sources:
            cosines = grouping.reassign(groups, texts, counts > 1, memory.level, rules)
        parents = {
            group: int(groups.ids[source]) for group, source in sources.items() if groups.ids[source] >= 0
        }
        sums, sizes = groups.with_texts(texts)
        n_rows = groups.sizes + np.bincount(groups.of_texts + 1, counts, len(sizes) + 1)[1:]
        self._issue_ids(
            groups, np.flatnonzero((groups.ids < 0) & (n_rows >= self.min_cluster_size)), copies, refresh
        )
        self.parents = {int(groups.ids[group]): parent for group, parent in parents.items()}
        shrunk = np.minimum(sizes, _MOST_TEXTS)
        sums = vectors.sums_by(np.arange(len(sizes)), len(sizes), sums, shrunk / np.maximum(sizes, 1))
        self.memory = memory.with_sums(sums, shrunk, groups.ids)

        nearest, fits = grouping.most_similar(cosines, np.flatnonzero(groups.ids >= 0))
        labels = np.append(groups.ids, -1)[groups.of_texts]
        is_kept = (labels < 0) & (fits >= rules.keep * memory.level**0.5)
        return np.where(is_kept, np.append(groups.ids, -1)[nearest], labels), fits

    def _vectorize(self, firsts: list[int]) -> tuple[Matrix, Floats]:
        """Learn the terms' weights, the mean and the level. Return the texts' vectors and similarities."""
        contents = [self.contents[row] for row in firsts]
        memory = self.memory
        terms = [terms_of(self.texts[row]) for row in firsts] if self.width else contents
        is_first = not memory.vocabulary.n_texts
        vocabulary, columns = memory.vocabulary.extended(terms)
        memory = replace(memory, vocabulary=vocabulary)
        share = len(firsts) / min(vocabulary.n_texts, max(_LEVEL_TEXTS, len(firsts)))
        if self.width:
            mean = np.array(contents, np.float64).mean(axis=0)
            mean = mean if is_first else memory.mean + share * (mean - memory.mean)
            memory = replace(memory, mean=mean, centering=_CENTERING if is_first else memory.centering)
            texts = memory.matrix(contents)
        else:
            weighted = vocabulary.weighted(contents, columns)
            measured = filler_share(replace(memory, centering=0.0).likeness.units(weighted))
            memory = replace(memory, centering=memory.centering + share * (measured - memory.centering))
            texts = memory.likeness.units(weighted)
        while True:
            similarities = memory.likeness.products(texts, texts)
            level = grouping.measure_level(similarities)
            if not (is_first and self.width and memory.centering and level < _LEAST_LEVEL):
                break
            memory = replace(memory, centering=0.0)  # Centering left too little similarity.
            texts = memory.matrix(contents)
        self.memory = replace(memory, level=memory.level + share * (level - memory.level))
        return texts, similarities

    def _issue_ids(self, groups: Groups, newcomers: Ints, copies: Ints, refresh: Refresh) -> None:
        """A new group takes the id that its rows have been shown under, if no topic has that."""
        shown = refresh.shown
        of_rows = np.append(groups.of_texts, -1)[copies]
        is_free = np.isin(of_rows, newcomers) & ~np.isin(
            shown, [*self.memory.ids, *groups.ids, *self.absorbed]
        )
        for group, cluster in inherited(shown, np.where(is_free, of_rows, -1)).items():
            groups.ids[group] = cluster
        nameless = newcomers[groups.ids[newcomers] < 0]
        groups.ids[nameless] = refresh.ids.issue(len(nameless)) + np.arange(len(nameless))

    def _describe(self, labels: Ints, fits: Floats, firsts: list[int], window_number: int) -> None:
        members: dict[int, list[int]] = {}
        for index in np.argsort(-fits, kind="stable").tolist():
            members.setdefault(int(labels[index]), []).append(firsts[index])
        members.pop(-1, None)
        for cluster, rows in members.items():
            old = self.about.get(cluster, About()) if cluster in self.weights and window_number else About()
            is_settled = len(old.rows) == N_EXAMPLES and old.word_counts.get(_TEXTS, 0) >= _WORDS_COUNTED
            if is_settled and (window_number + cluster) % _WINDOWS_FOR_KEYWORDS:
                continue
            counts = _word_counts([self.texts[row] for row in rows])
            counts.update(old.word_counts)
            shown = rows[: N_EXAMPLES - len(old.rows)]
            words = self._ranked(counts)
            self.about[cluster] = About(
                _keywords(words),
                None,
                old.texts + tuple(self.texts[row][:SHOWN_CHARACTERS] for row in shown),
                old.rows + tuple(self.n_rows - len(self.texts) + row for row in shown),
                {word: counts[word] for word in (_TEXTS, *words[:_WORDS_COUNTED])},
            )

    def _ranked(self, counts: Counter[str]) -> list[str]:
        """Class-based TF-IDF, less what filler accounts for: common in the topic, and rare elsewhere."""
        words = sorted(filter(None, counts), key=counts.__getitem__, reverse=True)[:_TERMS_IN_A_TOPIC]
        observed = np.array([counts[word] for word in words])
        vocabulary = self.memory.vocabulary
        rarities = vocabulary.rarities[vocabulary.columns_of(map(stem, words))]
        expected = self.memory.centering * counts[_TEXTS] * np.exp(-rarities)
        merits = np.sqrt(rarities) * (observed - expected)
        return [words[index] for index in np.argsort(-merits, kind="stable").tolist()]


@rule_of(Topics)
def _the_topics_fit(engine: Any, settings: Any) -> None:
    ids = engine.memory.ids[engine.memory.ids >= 0].tolist()
    width = engine.width or 0
    check_text_engine(engine, settings, set(ids), np.ndarray if width else dict, width)
    require(len(ids) == len(set(ids)), "an id is astray")
    mean_width = width if engine.memory.vocabulary.n_texts else 0
    require(len(engine.memory.mean) == mean_width, "the mean does not fit")


def _keywords(ranked: list[str]) -> tuple[str, ...]:
    forms: dict[str, str] = {}
    for word in ranked[:_WORDS_COUNTED]:
        forms.setdefault(stem(word), word)
        if len(forms) == N_KEYWORDS:
            break
    return tuple(forms.values())


def _word_counts(texts: list[str]) -> Counter[str]:
    return Counter(chain.from_iterable(dict.fromkeys([_TEXTS, *words_of(text)]) for text in texts))

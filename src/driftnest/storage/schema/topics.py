"""What TopicStream has learned."""

from typing import Any

import numpy as np

from driftnest.storage.kinds import Array, Kind, Many, Map, Maybe, Record, Scope, integer, real, require
from driftnest.storage.values import COUNT, ID, LABEL, PLACE, TEXT, TIME, WEIGHT


class _Content(Kind):
    """A masked line, a unit vector, or the weights of terms."""

    terms = Map(TEXT, PLACE)
    vector = Array(real(-2, 2, "<f4"), "width")

    def dump(self, value: Any) -> Any:
        return self.terms.dump(value) if isinstance(value, dict) else value

    def check(self, plain: Any, scope: Scope) -> Any:
        kind = {str: TEXT, np.ndarray: self.vector}.get(type(plain), self.terms)
        return kind.check(plain, scope)


_TEXTS = Many(TEXT, tuple)
_SUM = real(-1e9, 1e9)
ABOUT = Record(
    keywords=_TEXTS, template=Maybe(TEXT), texts=_TEXTS, rows=Many(COUNT, tuple), word_counts=Map(TEXT, COUNT)
)
VOCABULARY = Record(columns=Map(TEXT, COUNT), counts=Array(real(0, 2.0**62), "terms"), n_texts=COUNT)
MEMORY = Record(
    vocabulary=VOCABULARY,
    values=Array(_SUM, "values"),
    columns=Array(COUNT, "columns"),
    ends=Array(COUNT, "ends"),
    sizes=Array(real(0, 1e9), "topics"),
    ids=Array(LABEL, "topics"),
    mean=Array(real(-2, 2), "width"),
    centering=real(0, 1),
    level=real(1e-300, 1),
)
_SHARED = {
    "texts": Many(TEXT),
    "contents": Many(_Content()),
    "n_rows": COUNT,
    "weights": Map(ID, WEIGHT),
    "about": Map(ID, ABOUT),
    "current_ids": Many(ID),
    "absorbed": Map(ID, ID),
    "time": TIME,
}
TOPICS = Record(**_SHARED, memory=MEMORY, width=Maybe(integer(0, 20_000)))
TEMPLATES = Record(**_SHARED, templates=Map(ID, _TEXTS), labels=Many(LABEL), head=TEXT)


@VOCABULARY.rule
def _each_term_has_a_column(vocabulary: Any, settings: Any) -> None:
    require(list(vocabulary.columns.values()) == list(range(len(vocabulary.counts))), "a term is astray")
    require(vocabulary.counts.max(initial=0) <= vocabulary.n_texts, "a term is in too many texts")


@MEMORY.rule
def _the_sums_are_a_matrix(memory: Any, settings: Any) -> None:
    """SciPy checks no more of these than a kernel would."""
    ends = memory.ends
    n_topics = len(memory.ids)
    if len(memory.mean):
        return require(len(memory.values) == n_topics * len(memory.mean), "the sums have the wrong shape")
    require(
        len(ends) == n_topics + 1 and ends[0] == 0 and (np.diff(ends) >= 0).all(), "the sums are out of order"
    )
    require(ends[-1] == len(memory.values) == len(memory.columns), "the sums have the wrong shape")
    return require((memory.columns < len(memory.vocabulary.counts)).all(), "a column is out of range")


def _check_shared(engine: Any, settings: Any, ids: set[int], kind: Any, width: int) -> None:
    require(
        len(engine.texts) == len(engine.contents) == settings["n_open"], "the open texts differ in number"
    )
    require(engine.n_rows >= len(engine.texts), "too many texts are open")
    require(engine.current_ids == sorted(set(engine.current_ids)), "the ids are out of order")
    require(max([*ids, *engine.current_ids], default=-1) < settings["next_id"], "an id was never issued")
    for content in engine.contents:
        require(type(content) is kind and (not width or len(content) == width), "a text is of another kind")


@TOPICS.rule
def _the_topics_fit(engine: Any, settings: Any) -> None:
    ids = engine.memory.ids[engine.memory.ids >= 0].tolist()
    width = engine.width or 0
    _check_shared(engine, settings, set(ids), np.ndarray if width else dict, width)
    require(len(ids) == len(set(ids)), "an id is astray")
    require(
        len(engine.memory.mean) == width * (engine.memory.vocabulary.n_texts > 0), "the mean does not fit"
    )


@TEMPLATES.rule
def _the_templates_fit(engine: Any, settings: Any) -> None:
    _check_shared(engine, settings, set(engine.templates), str, 0)
    require(len(engine.labels) == len(engine.texts), "the open labels differ in number")
    require(set(engine.labels) <= {-1, *engine.templates, *engine.absorbed}, "a label has no template")
    require(set(engine.absorbed.values()) <= {*engine.templates, *engine.absorbed}, "an id has no heir")

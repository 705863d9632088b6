"""What the page says of each cluster."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from driftnest.io.times import NUMBER
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.profiles import Contrasts
from driftnest.pipeline.event_records import Describer
from driftnest.plot.style import color_of
from driftnest.report.history import Card, History
from driftnest.tracking.events import Contrast, Event

_UNITS = ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
_LEAST_CHANGE = 0.2


def card_facts(
    history: History, ids: list[int], describer: Describer, alive: set[int]
) -> Iterator[dict[str, Any]]:
    sizes = np.diff([history.first_row, *(frame.stop for frame in history.frames)])
    traits = _traits(history, ids)
    for cluster in ids:
        card = history.cards[cluster]
        counts = np.array([frame.counts.get(cluster, 0) for frame in history.frames])
        heights = 23 - 22 * counts / sizes / max((counts / sizes).max(), 1e-9)
        yield {
            "id": cluster,
            "color": color_of(cluster),
            "n_rows": card.n_rows,
            "share": card.n_rows / sizes.sum(),
            "first_row": card.first_row,
            "age": _age(card, describer.encoding.time_spelling),
            "state": _trend(counts, sizes) if cluster in alive else _fate(cluster, history.events),
            "is_alive": cluster in alive,
            "outline": " ".join(f"{step},{y:.0f} {step + 1},{y:.0f}" for step, y in _corners(heights)),
            "is_described": card.moments is not None,
            "contrasts": describer.contrasts(traits.get(cluster, ())),
            "drift": next(iter(describer.contrasts(_drifts(card, history.origin))), None),
            "exemplar_rows": card.exemplar_rows,
        }


def _traits(history: History, ids: list[int]) -> dict[int, tuple[Contrast, ...]]:
    """Compare each cluster with all others of the stream, and not just those that lived beside it."""
    cards = {cluster: card for cluster in ids if (card := history.cards[cluster]).moments is not None}
    if not cards:
        return {}
    _, centers, spreads = np.array([card.moments for card in cards.values()], np.float64).swapaxes(0, 1)
    weights = np.array([float(card.n_rows) for card in cards.values()])
    contrasts = Contrasts(weights, centers + history.origin, spreads, None)
    return {cluster: contrasts.of(place) for place, cluster in enumerate(cards)}


def _drifts(card: Card, origin: Floats) -> list[Contrast]:
    """Return the features that moved by over a standard deviation, with the first value as `elsewhere`."""
    if card.moments is None:
        return []
    first, last, spread = card.moments.astype(np.float64)
    moves = np.divide(np.abs(last - first), spread, out=0 * spread, where=spread > 0)
    return [
        Contrast(feature, last[feature] + origin[feature], first[feature] + origin[feature], moves[feature])
        for feature in np.argsort(-moves, kind="stable")[:3].tolist()
        if moves[feature] > 1
    ]


def _corners(heights: Floats) -> list[tuple[int, float]]:
    """Leave out the inner steps of a flat stretch."""
    padded = np.concatenate([[-1], heights.round(), [-1]])
    is_corner = (padded[1:-1] != padded[:-2]) | (padded[1:-1] != padded[2:])
    return [(step, float(heights[step])) for step in np.flatnonzero(is_corner).tolist()]


def _age(card: Card, spelling: str | None) -> str:
    if spelling is None:
        return f"{card.last_row - card.first_row + 1:,} rows"
    span = max(card.last_time - card.first_time, 0)
    if spelling == NUMBER:
        return f"{span:,.6g} units of time"
    name, seconds = next((unit for unit in _UNITS if span >= 2 * unit[1]), _UNITS[-1])
    return f"{span / seconds:,.1f} {name}"


def _trend(counts: Ints, sizes: Ints) -> str:
    """Compare the last quarter of a cluster's life with the quarter before, allowing for chance."""
    quarter = (len(counts) - int(np.argmax(counts > 0))) // 4
    if not quarter:
        return "present"
    early, late = slice(-2 * quarter, -quarter), slice(-quarter, None)
    expected, found = counts[early].sum() * sizes[late].sum() / sizes[early].sum(), counts[late].sum()
    if abs(found - expected) > max(_LEAST_CHANGE * expected, 3 * (found + expected) ** 0.5):
        return "growing" if found > expected else "shrinking"
    return "steady" if found else "quiet"


def _fate(cluster: int, events: list[Event]) -> str:
    for event in reversed(events):
        if event.kind == "merge" and cluster in event.related:
            return f"merged into {event.cluster}"
        if event.kind == "death" and event.cluster == cluster:
            return "died"
    return "gone"

"""What the page says of each cluster."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftnest.model.estimator import StreamClusterer
from driftnest.model.geometry import Compressed
from driftnest.model.profiles import Contrasts
from driftnest.pipeline.outputs.examples import packed_row, shortened
from driftnest.report.history import History, about
from driftnest.report.lives import MOST_GAPS, Card
from driftnest.report.readings import read_features
from driftnest.report.scales import Scales
from driftnest.table.describer import Describer
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Contrast

_N_TRAITS = 5
_N_CANDIDATES = 60
_LEAST_STRENGTHS = 0.5, 1.5  # In standard deviations. Beside a strong trait, weak ones only distract.
_LEAST_EXPLAINED = 0.5  # A drift is a straight line that explains this share of a feature's variance.


def card_facts(
    history: History, scales: Scales, catalog: dict[int, CatalogEntry]
) -> Iterator[dict[str, Any]]:
    describer = scales.describer
    geometry = Compressed(scales.model_knees)
    contrasts = _contrasts(history, geometry)
    indices = {cluster: index for index, cluster in enumerate(sorted(history.cards))}
    read = read_features(describer.encoding)
    for cluster in history.main_ids():
        card = history.cards[cluster]
        entry = catalog.get(cluster)
        visits = card.visits()
        found = contrasts.of(indices[cluster], _N_CANDIDATES) if card.tally[0] else ()
        oscillations = describer.oscillations(entry.profile) if entry else []
        yield {
            "id": cluster,
            "name": (entry and entry.name) or "",
            "muted": bool(entry and entry.muted),
            "state": entry.state if entry else "forgotten",
            "isHere": card.is_here(history.open.stop - 1),
            "mergedInto": entry and entry.merged_into,
            "nRows": card.n_rows,
            "visits": visits,
            "hasMoreVisits": len(visits) > MOST_GAPS,
            "about": (entry and about(entry.profile)) or card.about,
            "traits": _traits(_uncompressed(found, geometry), describer, oscillations),
            "oscillations": [shortened(each, 500) for each in oscillations],
            "drift": _drift(card, read, describer),
            "examples": sorted((row, text) for _, row, text in card.examples),
        }


def catalog_cards(
    history: History, describer: Describer, model: StreamClusterer, is_shared: bool
) -> Iterator[dict[str, Any]]:
    """Some clusters label no row of the output: a short one that showed only later, or another key's."""
    entries = [each for each in model.catalog_.values() if each.id not in history.cards and each.n_rows]
    entries = [
        each
        for each in entries
        if each.state != "merged" and (is_shared or each.last_row >= history.first_row)
    ]
    for entry in sorted(entries, key=lambda each: -each.last_row)[: history.budget.n_cards]:
        profile = entry.profile
        names = describer.encoding.feature_names()
        contrasts = tuple(
            each._replace(feature=names.index(each.feature)) if each.feature in names else each
            for each in profile.contrasts
        )
        oscillations = describer.oscillations(profile)
        rows = (
            {describer.encoding.features[0].name: row} if isinstance(row, str) else describer.row(row)
            for row in profile.examples
        )
        yield {
            "id": entry.id,
            "name": entry.name or "",
            "muted": entry.muted,
            "state": entry.state,
            "mergedInto": None,
            "nRows": entry.n_rows,
            "visits": []
            if is_shared
            else [((entry.first_row, entry.first_time), (entry.last_row, entry.last_time))],
            "isUnlabeled": True,
            "about": about(profile),
            "traits": _traits(contrasts, describer, oscillations),
            "oscillations": [shortened(each, 500) for each in oscillations],
            "drift": None,
            "examples": [(None, packed_row(row, describer.encoding)) for row in rows],
        }


def _contrasts(history: History, geometry: Compressed) -> Contrasts:
    """Compare each cluster with all others of the stream, and not just those that lived beside it."""
    cards = [history.cards[cluster] for cluster in sorted(history.cards)]
    shape = (-1, len(history.origin))
    weights = np.array([card.tally[0] for card in cards])
    centers, squares = (np.reshape([card.moments[line] for card in cards], shape) for line in (0, 1))
    spreads = np.sqrt(np.abs(squares) / np.maximum(weights, 1)[:, None])
    is_heavy = np.isfinite(geometry.knees)
    if is_heavy.any() and cards:
        # A few huge values would drown any difference in the plain moments, so sampled rows stand in.
        centers = geometry.positions(centers)
        spreads /= geometry.slopes(centers)
        labels = np.concatenate([frame.rows.labels for frame in history.frames])
        values = np.concatenate([frame.rows.values for frame in history.frames]) + history.origin
        positions = geometry.positions(values)[:, is_heavy]
        for index, cluster in enumerate(sorted(history.cards)):
            own = positions[labels == cluster]
            if len(own):
                centers[index, is_heavy] = own.mean(axis=0)
                spreads[index, is_heavy] = own.std(axis=0)
    return Contrasts(weights, centers, spreads, None)


def _uncompressed(contrasts: tuple[Contrast, ...], geometry: Compressed) -> tuple[Contrast, ...]:
    found = []
    for each in contrasts:
        of_the_feature = Compressed(geometry.knees[[int(each.feature)]])
        value, elsewhere = of_the_feature.centers(np.array([each.value, each.elsewhere])).tolist()
        found.append(each._replace(value=value, elsewhere=elsewhere))
    return tuple(found)


def _traits(
    contrasts: tuple[Contrast, ...], describer: Describer, oscillations: list[str]
) -> list[list[str]]:
    """A column of categories gives one trait: the value that the cluster has, and not those that it lacks."""
    contrasts = tuple(each for each in contrasts if describer.is_beside(oscillations, each.strength))
    slots = describer.slots
    traits = dict[str, list[str]]()
    least = np.clip(contrasts[0].strength / 3 if contrasts else 0, *_LEAST_STRENGTHS)
    for rank, contrast in enumerate(contrasts):
        column = slots[int(contrast.feature)][0]
        is_lacking = column.kind == "category" and contrast.value < contrast.elsewhere
        if is_lacking or (traits and contrast.strength < least) or len(traits) == _N_TRAITS:
            continue
        for each in describer.contrasts([contrast]):
            pair = each["value"], each["elsewhere"]
            shown = (
                [f"{abs(share):.0%}" for share in pair]
                if each["feature"] in describer.shares
                else _apart(*pair)
            )
            traits.setdefault(
                str(rank) if column.kind == "vector" else column.name, [shortened(each["feature"]), *shown]
            )
    return list(traits.values())


def _drift(card: Card, features: list[int], describer: Describer) -> list[str] | None:
    count, middle, row_squares = card.tally
    if not features or count < 30 or not row_squares:
        return None
    means, squares, products = card.moments[:, features]
    slopes = products / row_squares
    explained = np.divide(slopes * products, squares, out=0 * squares, where=squares > 0)
    best = int(explained.argmax())
    if explained[best] < _LEAST_EXPLAINED:
        return None
    reach = math.sqrt(3 * row_squares / count)  # A stray early row must not stretch the line.
    ends = np.clip([card.first[0] - middle, card.last[0] - middle], -reach, reach)
    first, last = (means[best] + slopes[best] * ends).tolist()
    [each] = describer.contrasts([Contrast(features[best], first, last, 0.0)])
    return [shortened(each["feature"]), *_apart(each["value"], each["elsewhere"])]


def _apart(one: float, other: float) -> list[str]:
    """Show enough digits to tell two values apart, and hide the rounding error of a zero."""
    shown = []
    distance = abs(one - other)
    for value in one, other:
        gap = min(distance, abs(value)) or distance or 1.0
        decimals = min(max(1 - math.floor(math.log10(max(gap, distance / 100))), 0), 12)
        text = f"{round(value, decimals) + 0.0:,.{decimals}f}" if abs(value) < 1e15 else f"{value:.3g}"
        shown.append(text if text.strip("0.") else "0")
    return shown

"""Describe clusters in the user's units. This runs only when someone asks, or for an event."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.kernels.moments import group_moments, numbered, pooled_moments
from driftnest.kernels.traits import nearest_rows, strongest_contrasts
from driftnest.model.clock import Clock
from driftnest.model.geometry import Euclidean
from driftnest.model.window import Rows
from driftnest.tracking.board import CURRENT, DEAD, DEATH
from driftnest.tracking.catalog import Catalog, CatalogEntry, Examples, Note, Profile
from driftnest.tracking.events import Cluster, Contrast
from driftnest.tracking.run import ALONE
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import Tracker

N_CONTRASTS = 3
_OF_A_JOIN: dict[str, Any] = {
    "n_rows": np.add,
    "n_visits": np.add,
    "first_row": min,
    "first_time": min,
    "last_row": max,
    "last_time": max,
}


@dataclass(frozen=True)
class Scene:
    """All clusters at one moment, as positions."""

    weights: Floats
    means: Floats
    variances: Floats
    previous_means: Floats
    geometry: Euclidean
    names: tuple[str, ...] | None
    fade: float

    @cached_property
    def contrasts(self) -> "Contrasts":
        spreads = self.geometry.spreads(self.means, self.variances)
        return Contrasts(self.weights, self.geometry.centers(self.means), spreads, self.names)


class Sitter(NamedTuple):
    """One cluster of a scene."""

    id: int
    group: int
    age: float
    elapsed: float  # Since its previous mean.
    exemplars: Floats
    exemplar_rows: tuple[int, ...]
    others: tuple[Floats, Floats] | None  # The means and variances of past clusters, if it is alone.
    words: dict[str, Any] | None = None  # The fields of a topic.


class Backdrop(NamedTuple):
    """What it takes to describe a stream's clusters in the user's terms."""

    clock: Clock
    geometry: Euclidean
    names: tuple[str, ...] | None
    n_features: int
    with_words: Callable[[Sitter], Sitter]


def portray(scene: Scene, sitter: Sitter, is_confirmed: bool) -> Cluster:
    geometry = scene.geometry
    contrasts = scene.contrasts
    group = sitter.group
    center = contrasts.centers[group].copy()
    spread = contrasts.spreads[group].copy()
    velocity = np.zeros(len(center))
    if sitter.elapsed > 0:
        velocity = (
            geometry.shifts(scene.previous_means[group, None], scene.means[group, None])[0] / sitter.elapsed
        )
    if sitter.others:
        centers = np.vstack([center, geometry.centers(sitter.others[0])])
        spreads = np.vstack([spread, geometry.spreads(*sitter.others)])
        contrasts = Contrasts(np.ones(len(centers)), centers, spreads, scene.names)
        group = 0
    return Cluster(
        id=sitter.id,
        weight=float(scene.weights[sitter.group]) * scene.fade,
        center=center,
        spread=spread,
        age=sitter.age,
        velocity=velocity,
        exemplars=sitter.exemplars.copy(),
        exemplar_rows=sitter.exemplar_rows,
        contrasts=contrasts.of(group),
        confirmed=is_confirmed,
        **sitter.words or {},
    )


def others_than(cluster: int, tracker: Tracker) -> tuple[Floats, Floats]:
    """A flood leaves nothing beside it, so every other cluster that is remembered counts, and equally."""
    places = tracker.board.places
    if tracker.known == [cluster]:
        return tracker.board.space[:0], tracker.board.space[:0]
    known = tracker.places(CURRENT | DEAD, (places["owner"] != cluster) & (places["weight"] > 0))
    ids, groups = numbered(known.owners)
    return group_moments(known.centers, known.weights, groups, len(ids))[1:]


def describe_clusters(
    summary: Summary, recent: Rows, tracker: Tracker, space: Space, backdrop: Backdrop
) -> dict[int, Cluster]:
    """Return the current clusters in order of id."""
    clock = backdrop.clock
    board = tracker.board
    ids, groups = numbered(summary.labels)
    weights, means, variances = pooled_moments(
        summary.means, summary.variances, summary.weights, groups, len(ids)
    )
    scene = Scene(
        weights, means, variances, means.copy(), backdrop.geometry, backdrop.names, clock.silence_factor
    )
    slots = {cluster: slot for slot, cluster in enumerate(tracker.known)}
    positions = np.array(backdrop.geometry.positions(recent.values))
    confirmed = set(tracker.confirmed)
    clusters = {}
    labels = recent.labels.copy()
    first_row = clock.n_rows - len(recent.labels)
    for group, cluster in enumerate(ids):
        age = elapsed = 0.0
        if cluster in slots and (track := board.entries[slots[cluster]])["is_track"]:
            age = float(clock.now - track["birth_time"])
            elapsed = float(track["time"] - track["previous_time"])
            center, previous = board.centers[slots[cluster]]
            scene.previous_means[group] = previous + (means[group] - center)
        rows = nearest_rows(positions, labels, cluster, means[group], space.gain.copy())
        others = others_than(cluster, tracker) if weights[group] > ALONE * weights.sum() else None
        sitter = Sitter(
            cluster, group, age, elapsed, recent.values[rows], tuple((first_row + rows).tolist()), others
        )
        clusters[cluster] = portray(scene, backdrop.with_words(sitter), cluster in confirmed)
    return clusters


def describe_catalog(
    catalog: Catalog, tracker: Tracker, in_use: set[int], geometry: Euclidean, names: tuple[str, ...] | None
) -> dict[int, CatalogEntry]:
    """``in_use`` holds the ids of the open rows, which the tracker may not have seen."""
    centers = geometry.centers(catalog.means)
    spreads = geometry.spreads(catalog.means, np.maximum(catalog.variances, 0))
    contrasts = Contrasts(catalog.lives["n_rows"] + 1.0, centers, spreads, names)
    entries = {}
    given_names = catalog.names()
    no_examples = Examples(centers[:0], ())
    changes = dict(tracker.tracks[["id", "change"]].tolist())
    lives = catalog.lives.copy()
    for cluster, target in catalog.joins().items():
        if cluster in catalog:
            own, whole = (lives[lives["id"].searchsorted(each)] for each in (cluster, target))
            own["merged_into"] = target
            whole["merged_into"] = -1
            for name, combine in _OF_A_JOIN.items():
                whole[name] = combine(whole[name], own[name])
            if changes.get(cluster, DEATH) < DEATH or cluster in in_use:
                changes[target] = DEATH - 1
    for place, values in enumerate(lives.tolist()):
        life = dict(zip(catalog.lives.dtype.names or (), values, strict=True))
        cluster = life["id"]
        absorber = life.pop("merged_into")
        _ = life.pop("heir")
        examples = catalog.examples.get(cluster, no_examples)
        is_active = changes[cluster] < DEATH if cluster in changes else cluster in in_use
        entries[cluster] = CatalogEntry(
            **life,
            state="merged" if absorber >= 0 else "active" if is_active else "dormant",
            merged_into=absorber if absorber >= 0 else None,
            name=given_names.get(cluster),
            muted=catalog.notes.get(cluster, Note()).muted,
            profile=Profile(
                centers[place], spreads[place], contrasts.of(place), examples.values.copy(), examples.rows
            ),
        )
    return entries


class Contrasts:
    """Compares each cluster with all the others together, feature by feature."""

    def __init__(
        self, weights: Floats, centers: Floats, spreads: Floats, names: tuple[str, ...] | None
    ) -> None:
        weights, centers, spreads = (
            np.ascontiguousarray(each, float) for each in (weights, centers, spreads)
        )
        self.weights = weights
        self.centers = centers
        self.variances = spreads * spreads
        self.names = names
        self.spreads = spreads
        deviations = centers - centers[:1]
        self.total = float(weights.sum())
        self.squares = weights @ (deviations * deviations + self.variances)
        self.sums = weights @ deviations

    def of(self, group: int, most: int = N_CONTRASTS) -> tuple[Contrast, ...]:
        rest = self.total - self.weights.item(group)
        if rest <= 1e-9 * self.total:
            return ()
        elsewhere = np.empty(len(self.sums))
        features = np.zeros(most, np.int64)
        strengths = np.zeros(most)
        moments = self.weights, self.centers, self.variances, self.sums, self.squares
        strongest_contrasts(group, *moments, rest, elsewhere, features, strengths)
        return tuple(
            Contrast(
                self.names[feature] if self.names else feature,
                self.centers.item(group, feature),
                elsewhere.item(feature),
                strength,
            )
            for feature, strength in zip(features.tolist(), strengths.tolist(), strict=True)
            if strength > 0
        )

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
from driftnest.tracking.catalog import Catalog, CatalogEntry, Examples, Note, Profile
from driftnest.tracking.events import Cluster, Contrast, Oscillation
from driftnest.tracking.run import ALONE
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.track_table import CURRENT, DEAD, DEATH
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
class WindowSnapshot:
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


class ClusterSnapshot(NamedTuple):
    """One cluster of a window's snapshot."""

    id: int
    group: int
    age: float
    elapsed: float  # Since its previous mean.
    exemplars: Floats
    exemplar_rows: tuple[int, ...]
    others: tuple[Floats, Floats] | None  # The means and variances of past clusters, if it is alone.
    words: dict[str, Any] | None = None  # The fields of a topic.


class ProfileContext(NamedTuple):
    """What it takes to describe a stream's clusters in the user's terms."""

    clock: Clock
    geometry: Euclidean
    names: tuple[str, ...] | None
    n_features: int
    with_words: Callable[[ClusterSnapshot], ClusterSnapshot]


def profile_of(window_snapshot: WindowSnapshot, snapshot: ClusterSnapshot, is_confirmed: bool) -> Cluster:
    geometry = window_snapshot.geometry
    contrasts = window_snapshot.contrasts
    group = snapshot.group
    center = contrasts.centers[group].copy()
    spread = contrasts.spreads[group].copy()
    velocity = np.zeros(len(center))
    if snapshot.elapsed > 0:
        velocity = (
            geometry.shifts(window_snapshot.previous_means[group, None], window_snapshot.means[group, None])[
                0
            ]
            / snapshot.elapsed
        )
    if snapshot.others:
        centers = np.vstack([center, geometry.centers(snapshot.others[0])])
        spreads = np.vstack([spread, geometry.spreads(*snapshot.others)])
        contrasts = Contrasts(np.ones(len(centers)), centers, spreads, window_snapshot.names)
        group = 0
    return Cluster(
        id=snapshot.id,
        weight=float(window_snapshot.weights[snapshot.group]) * window_snapshot.fade,
        center=center,
        spread=spread,
        age=snapshot.age,
        velocity=velocity,
        exemplars=snapshot.exemplars.copy(),
        exemplar_rows=snapshot.exemplar_rows,
        contrasts=contrasts.of(group),
        confirmed=is_confirmed,
        **snapshot.words or {},
    )


def others_than(cluster: int, tracker: Tracker) -> tuple[Floats, Floats]:
    """A flood leaves nothing beside it, so every other cluster that is remembered counts, and equally."""
    places = tracker.track_table.footprints
    if tracker.known == [cluster]:
        return tracker.track_table.space[:0], tracker.track_table.space[:0]
    known = tracker.footprints(CURRENT | DEAD, (places["owner"] != cluster) & (places["weight"] > 0))
    ids, groups = numbered(known.owners)
    return group_moments(known.centers, known.weights, groups, len(ids))[1:]


def describe_clusters(
    summary: Summary, recent: Rows, tracker: Tracker, space: Space, profile_context: ProfileContext
) -> dict[int, Cluster]:
    """Return the current clusters in order of id."""
    clock = profile_context.clock
    track_table = tracker.track_table
    ids, groups = numbered(summary.labels)
    weights, means, variances = pooled_moments(
        summary.means, summary.variances, summary.weights, groups, len(ids)
    )
    window_snapshot = WindowSnapshot(
        weights,
        means,
        variances,
        means.copy(),
        profile_context.geometry,
        profile_context.names,
        clock.silence_factor,
    )
    slots = {cluster: slot for slot, cluster in enumerate(tracker.known)}
    positions = np.array(profile_context.geometry.positions(recent.values))
    confirmed = set(tracker.confirmed)
    clusters = {}
    labels = recent.labels.copy()
    first_row = clock.n_rows - len(recent.labels)
    for group, cluster in enumerate(ids):
        age = elapsed = 0.0
        if cluster in slots and (track := track_table.entries[slots[cluster]])["is_track"]:
            age = float(clock.now - track["birth_time"])
            elapsed = float(track["time"] - track["previous_time"])
            center, previous = track_table.centers[slots[cluster]]
            window_snapshot.previous_means[group] = previous + (means[group] - center)
        rows = nearest_rows(positions, labels, cluster, means[group], space.gain.copy())
        others = others_than(cluster, tracker) if weights[group] > ALONE * weights.sum() else None
        snapshot = ClusterSnapshot(
            cluster, group, age, elapsed, recent.values[rows], tuple((first_row + rows).tolist()), others
        )
        clusters[cluster] = profile_of(
            window_snapshot, profile_context.with_words(snapshot), cluster in confirmed
        )
    return clusters


def catalog_contrasts(catalog: Catalog, geometry: Euclidean, names: tuple[str, ...] | None) -> "Contrasts":
    centers = geometry.centers(catalog.means)
    spreads = geometry.spreads(catalog.means, np.maximum(catalog.variances, 0))
    return Contrasts(catalog.lives["n_rows"] + 1.0, centers, spreads, names)


def describe_catalog(
    catalog: Catalog,
    tracker: Tracker,
    in_use: set[int],
    geometry: Euclidean,
    names: tuple[str, ...] | None,
    oscillations: dict[int, tuple[Oscillation, ...]],
) -> dict[int, CatalogEntry]:
    """``in_use`` holds the ids of the open rows, which the tracker may not have seen."""
    contrasts = catalog_contrasts(catalog, geometry, names)
    centers = contrasts.centers
    spreads = contrasts.spreads
    entries = {}
    given_names = catalog.names()
    no_examples = Examples(centers[:0], ())
    changes = dict(tracker.tracks[["id", "change"]].tolist())
    lives = catalog.lives.copy()
    for cluster, target in catalog.joins().items():
        if cluster in catalog:
            part, whole = (lives[lives["id"].searchsorted(each)] for each in (cluster, target))
            part["merged_into"] = target
            whole["merged_into"] = -1
            for name, combine in _OF_A_JOIN.items():
                whole[name] = combine(whole[name], part[name])
            if changes.get(cluster, DEATH) < DEATH or cluster in in_use:
                changes[target] = DEATH - 1
    for index, values in enumerate(lives.tolist()):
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
                centers[index],
                spreads[index],
                contrasts.of(index),
                examples.values.copy(),
                examples.rows,
                oscillations=oscillations.get(cluster, ()),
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

"""Describe clusters in the user's units. This runs only when someone asks, or for an event."""

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.kernels.moments import group_moments, numbered, pooled_moments
from driftnest.kernels.traits import nearest_rows, strongest_contrasts
from driftnest.model.clock import Clock
from driftnest.model.geometry import Euclidean
from driftnest.model.window import Rows
from driftnest.tracking.catalog import Catalog, CatalogEntry, Examples, Note, Profile
from driftnest.tracking.events import Cluster, Contrast
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import Tracker

N_EXEMPLARS = 3
N_CONTRASTS = 3
_NO_SCORES = np.full(N_EXEMPLARS, -np.inf)
_ALONE = 0.95  # A cluster with this share of the weight is compared with past clusters.


def describe_clusters(
    summary: Summary,
    tracker: Tracker,
    recent: Rows,
    clock: Clock,
    space: Space,
    geometry: Euclidean,
    names: tuple[str, ...] | None,
    only: set[int] | None,
) -> dict[int, Cluster]:
    """Return the clusters of a summary in order of id: all of them, or only some."""
    ids, groups = numbered(summary.labels)
    weights, means, variances = pooled_moments(
        summary.means, summary.variances, summary.weights, groups, len(ids)
    )
    centers, spreads = geometry.centers(means), geometry.spreads(means, variances)
    contrasts = Contrasts(weights, centers, spreads, names)
    first_row = clock.n_rows - len(recent.labels)
    clusters = {}
    for group, cluster in enumerate(ids):
        if only is not None and cluster not in only:
            continue
        members, nearest = (recent.labels == cluster).nonzero()[0], np.zeros(N_EXEMPLARS, np.int64)
        positions = np.ascontiguousarray(geometry.positions(recent.values.take(members, 0)))
        nearest_rows(positions, means[group], space.gain, nearest, _NO_SCORES.copy())
        exemplars = members[nearest[: len(members)]]
        track = tracker.tracks.get(cluster)
        velocity = np.zeros(centers.shape[1])
        if track and track.time > track.previous_time:
            shift = geometry.shifts(track.previous_center[None], track.center[None])[0]
            velocity = shift / (track.time - track.previous_time)
        if weights[group] > _ALONE * contrasts.total:
            traits = _against_the_past(cluster, centers[group], spreads[group], tracker, geometry, names)
        else:
            traits = contrasts.of(group)
        clusters[cluster] = Cluster(
            id=cluster,
            weight=float(weights[group]) * clock.silence_factor,
            center=centers[group].copy(),
            spread=spreads[group].copy(),
            age=clock.now - track.birth_time if track else 0.0,
            velocity=velocity,
            exemplars=recent.values.take(exemplars, 0),
            exemplar_rows=tuple((first_row + exemplars).tolist()),
            contrasts=traits,
            confirmed=track is not None and track.arrival is None,
        )
    return clusters


def describe_catalog(
    catalog: Catalog, tracker: Tracker, in_use: set[int], geometry: Euclidean, names: tuple[str, ...] | None
) -> dict[int, CatalogEntry]:
    """``in_use`` holds the ids of the open rows, which the tracker may not have seen."""
    centers = geometry.centers(catalog.means)
    spreads = geometry.spreads(catalog.means, np.maximum(catalog.variances, 0))
    contrasts = Contrasts(catalog.lives["n_rows"] + 1.0, centers, spreads, names)
    entries, given_names, no_examples = {}, catalog.names(), Examples(centers[:0], ())
    for place, values in enumerate(catalog.lives.tolist()):
        life = dict(zip(catalog.lives.dtype.names or (), values, strict=True))
        cluster, absorber, _ = life["id"], life.pop("merged_into"), life.pop("heir")
        examples, track = catalog.examples.get(cluster, no_examples), tracker.tracks.get(cluster)
        is_active = not track.departure if track else cluster in in_use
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


def _against_the_past(
    cluster: int,
    center: Floats,
    spread: Floats,
    tracker: Tracker,
    geometry: Euclidean,
    names: tuple[str, ...] | None,
) -> tuple[Contrast, ...]:
    """A flood leaves nothing beside it, so every other cluster that is remembered counts, and equally."""
    known = tracker.footprints.joined(tracker.graveyard.footprints)
    known = known.select((known.owners >= 0) & (known.owners != cluster) & (known.weights > 0))
    ids, groups = numbered(known.owners)
    _, means, variances = group_moments(known.centers, known.weights, groups, len(ids))
    centers = np.vstack([center, geometry.centers(means)])
    spreads = np.vstack([spread, geometry.spreads(means, variances)])
    return Contrasts(np.ones(len(centers)), centers, spreads, names).of(0)


class Contrasts:
    """Compares each cluster with all the others together, feature by feature."""

    def __init__(
        self, weights: Floats, centers: Floats, spreads: Floats, names: tuple[str, ...] | None
    ) -> None:
        weights, centers, spreads = (
            np.ascontiguousarray(each, float) for each in (weights, centers, spreads)
        )
        self.weights, self.centers, self.variances, self.names = weights, centers, spreads * spreads, names
        deviations, self.total = centers - centers[:1], float(weights.sum())
        self.sums, self.squares = weights @ deviations, weights @ (deviations * deviations + self.variances)

    def of(self, group: int, most: int = N_CONTRASTS) -> tuple[Contrast, ...]:
        if (rest := self.total - self.weights.item(group)) <= 1e-9 * self.total:
            return ()
        elsewhere, features, strengths = np.empty(len(self.sums)), np.zeros(most, np.int64), np.zeros(most)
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

"""Metrics as maps. Cosine and haversine put rows on a sphere, so every kernel stays Euclidean."""

import numpy as np

from driftnest.errors import InputError, RowError
from driftnest.kernels.arrays import Floats
from driftnest.kernels.columns import compressed, globe_positions, unit_vectors

EARTH_RADIUS_METERS = 6_371_008.8


class Euclidean:
    """Rows are their own positions."""

    def check(self, rows: Floats, names: tuple[str, ...] | None) -> None:
        """Refuse rows that this metric cannot place."""

    def positions(self, rows: Floats) -> Floats:
        return rows

    def centers(self, means: Floats) -> Floats:
        """Map mean positions back to the user's units."""
        return means.copy()

    def spreads(self, means: Floats, variances: Floats) -> Floats:
        """Return a standard deviation for each of the user's features."""
        return np.sqrt(variances)

    def shifts(self, start: Floats, end: Floats) -> Floats:
        """Return the move between two mean positions, in the user's units."""
        return self.centers(end) - self.centers(start)


class Compressed(Euclidean):
    """Beyond its knee, a feature grows with its logarithm. So a heavy tail cannot crush the other values."""

    def __init__(self, knees: Floats) -> None:
        self.knees = knees

    def positions(self, rows: Floats) -> Floats:
        return compressed(rows, self.knees)

    def centers(self, means: Floats) -> Floats:
        return np.where(np.abs(means) > self.knees, np.sign(means) * self._knees * self.slopes(means), means)

    def spreads(self, means: Floats, variances: Floats) -> Floats:
        return np.sqrt(variances) * self.slopes(means)

    def slopes(self, positions: Floats) -> Floats:
        """Return how many of the user's units make one unit of position, at each position."""
        return np.exp(np.clip(np.abs(positions) / self.knees - 1, 0, 460))

    @property
    def _knees(self) -> Floats:
        return np.where(np.isfinite(self.knees), self.knees, 0.0)


class Cosine(Euclidean):
    """Rows become unit vectors, so a distance d means a cosine similarity of 1 - d ** 2 / 2."""

    def positions(self, rows: Floats) -> Floats:
        return unit_vectors(rows)

    def centers(self, means: Floats) -> Floats:
        return unit_vectors(means)


class Haversine(Euclidean):
    """Latitude and longitude become a place on the globe, in meters."""

    def check(self, rows: Floats, names: tuple[str, ...] | None) -> None:
        if rows.shape[1] != 2:
            raise InputError(f"haversine needs two features, latitude then longitude; got {rows.shape[1]}.")
        if names and names[0].lower().startswith(("lon", "lng")) and names[1].lower().startswith("lat"):
            raise InputError(f"haversine needs latitude first; got {names[0]!r}, then {names[1]!r}.")
        for column, (meaning, limit) in enumerate((("latitude", 90), ("longitude", 360))):
            bad = np.flatnonzero(np.abs(rows[:, column]) > limit)
            if len(bad):
                problem = f"{rows[bad[0], column]:g} is not a {meaning} in degrees."
                raise RowError(problem, int(bad[0]), names[column] if names else column)

    def positions(self, rows: Floats) -> Floats:
        return globe_positions(rows, EARTH_RADIUS_METERS)

    def centers(self, means: Floats) -> Floats:
        x, y, z = means.T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

    def spreads(self, means: Floats, variances: Floats) -> Floats:
        # Variances along x, y and z do not tell north from east, so the cluster is taken as round.
        north = np.degrees(np.sqrt(variances.sum(axis=1) / 2) / EARTH_RADIUS_METERS)
        east = north / np.cos(np.radians(self.centers(means)[:, 0]))
        return np.column_stack([north, np.minimum(east, 180.0)])

    def shifts(self, start: Floats, end: Floats) -> Floats:
        return (super().shifts(start, end) + 180.0) % 360.0 - 180.0


METRICS = {"euclidean": Euclidean(), "cosine": Cosine(), "haversine": Haversine()}

"""Passes over raw rows: checks, column statistics and the maps onto a sphere."""

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import kernel


@kernel
def all_within(values: Floats, limit: float) -> bool:
    """Tell whether every value of a flat array is a number no larger in size than the limit."""
    outside = 0
    for index in range(len(values)):
        outside += not abs(values[index]) <= limit
    return outside == 0


def typical_rows(rows: Floats, n_windows: int) -> Floats:
    """Return the median of each window's first, middle and last row: near the data, even after a spike."""
    typical = np.empty((n_windows, rows.shape[1]))
    _typical_rows(rows, typical)
    return typical


@kernel
def _typical_rows(rows: Floats, typical: Floats) -> None:
    size = len(rows) // len(typical)
    for window in range(len(typical)):
        own = rows[window * size : (window + 1) * size]
        for feature in range(rows.shape[1]):
            first = own[0, feature]
            middle = own[size // 2, feature]
            last = own[-1, feature]
            typical[window, feature] = max(min(first, middle), min(max(first, middle), last))


def column_extremes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the three lowest and the three highest values of each column, most extreme first."""
    lows = np.full((3, rows.shape[1]), np.inf)
    highs = np.full((3, rows.shape[1]), -np.inf)
    _column_extremes(rows, lows, highs)
    return lows, highs


@kernel
def _column_extremes(rows: Floats, lows: Floats, highs: Floats) -> None:
    for index in range(len(rows)):
        for feature in range(rows.shape[1]):
            value = rows[index, feature]
            if value < lows[2, feature]:
                lows[2, feature] = max(value, lows[1, feature])
                lows[1, feature] = min(lows[1, feature], max(value, lows[0, feature]))
                lows[0, feature] = min(value, lows[0, feature])
            if value > highs[2, feature]:
                highs[2, feature] = min(value, highs[1, feature])
                highs[1, feature] = max(highs[1, feature], min(value, highs[0, feature]))
                highs[0, feature] = max(value, highs[0, feature])


def compressed(rows: Floats, knees: Floats) -> Floats:
    """Leave values up to their column's knee as they are, and go on from there as a logarithm."""
    positions = rows.copy()
    _compress(positions, knees)
    return positions


@kernel
def _compress(rows: Floats, knees: Floats) -> None:
    for index in range(len(rows)):
        for feature in range(len(knees)):
            value = rows[index, feature]
            knee = knees[feature]
            if abs(value) > knee:
                rows[index, feature] = np.copysign(knee * (1 + np.log(abs(value) / knee)), value)


def unit_vectors(rows: Floats) -> Floats:
    """Divide each row by its length. A row of zeros stays zero."""
    units = np.zeros(rows.shape)
    _unit_vectors(rows, units)
    return units


@kernel
def _unit_vectors(rows: Floats, units: Floats) -> None:
    for index in range(len(rows)):
        largest = square = 0.0
        for feature in range(rows.shape[1]):
            largest = max(largest, abs(rows[index, feature]))
        if largest > 0:
            for feature in range(rows.shape[1]):
                units[index, feature] = rows[index, feature] / largest
                square += units[index, feature] ** 2
            shrink = 1 / np.sqrt(square)
            for feature in range(rows.shape[1]):
                units[index, feature] *= shrink


def globe_positions(degrees: Floats, radius: float) -> Floats:
    """Map rows of latitude and longitude to x, y and z on a sphere."""
    positions = np.empty((len(degrees), 3))
    _globe_positions(degrees, radius, positions)
    return positions


@kernel
def _globe_positions(degrees: Floats, radius: float, positions: Floats) -> None:
    for index in range(len(degrees)):
        latitude = np.radians(degrees[index, 0])
        longitude = np.radians(degrees[index, 1])
        positions[index, 0] = radius * np.cos(latitude) * np.cos(longitude)
        positions[index, 1] = radius * np.cos(latitude) * np.sin(longitude)
        positions[index, 2] = radius * np.sin(latitude)

"""Sparse rows of terms, and the compiled loops over them."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import count, inline, kernel, routine


class Sparse(NamedTuple):
    """A CSR matrix. A row has each column at most once, in any order."""

    values: Floats
    columns: Ints
    ends: Ints  # 0, and then where each row ends.
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.ends) - 1

    def where(self, is_kept: np.ndarray) -> "Sparse":
        """Return the rows with only these entries."""
        kept = np.flatnonzero(is_kept)
        return Sparse(self.values[kept], self.columns[kept], kept.searchsorted(self.ends), self.n_columns)

    def room(self, n_rows: int, n_more_values: int = 0) -> "Sparse":
        """Return arrays for a kernel to write as many values into."""
        size = len(self.values) + n_more_values
        return Sparse(
            np.empty(size), np.empty(size, np.int64), np.zeros(n_rows + 1, np.int64), self.n_columns
        )


def empty(n_rows: int, n_columns: int) -> Sparse:
    return Sparse(np.zeros(0), np.zeros(0, np.int64), np.zeros(n_rows + 1, np.int64), n_columns)


def transposed(rows: Sparse) -> Sparse:
    result = rows.room(rows.n_columns)._replace(n_columns=rows.n_rows)
    _transpose(rows, result)
    return result


@kernel
def _transpose(rows: Sparse, result: Sparse) -> None:
    ends = result.ends
    for entry in range(len(rows.columns)):
        ends[rows.columns[entry]] += 1
    for column in range(rows.n_columns):
        ends[column + 1] += ends[column]
    for row in range(len(rows.ends) - 2, -1, -1):
        for entry in range(rows.ends[row], rows.ends[row + 1]):
            place = ends[rows.columns[entry]] - 1
            ends[rows.columns[entry]] = place
            result.columns[place] = row
            result.values[place] = rows.values[entry]


def times(rows: Sparse, vector: Floats) -> Floats:
    result = np.empty(rows.n_rows)
    _times(rows, vector, result)
    return result


@kernel
def _times(rows: Sparse, vector: Floats, result: Floats) -> None:
    for row in range(len(result)):
        total = 0.0
        for entry in _entries(rows, row):
            total += rows.values[entry] * vector[rows.columns[entry]]
        result[row] = total


def squared_lengths(rows: Sparse, common: Floats) -> Floats:
    """Return each row's product with itself, less the square of that with ``common``."""
    result = np.empty(rows.n_rows)
    _squared_lengths(rows, common, result)
    return result


@kernel
def _squared_lengths(rows: Sparse, common: Floats, result: Floats) -> None:
    for row in range(len(result)):
        square = 0.0
        shared = 0.0
        for entry in _entries(rows, row):
            square += rows.values[entry] * rows.values[entry]
            shared += rows.values[entry] * common[rows.columns[entry]]
        result[row] = square - shared * shared


def products(left: Sparse, right: Sparse, common: Floats) -> Floats:
    """Return the products of all rows, less those of their parts along ``common``. Put the smaller right."""
    result = np.empty((left.n_rows, right.n_rows))
    _multiply(left, transposed(right), times(left, common), times(right, common), result)
    return result


@kernel
def _multiply(
    left: Sparse, holders: Sparse, left_shared: Floats, right_shared: Floats, result: Floats
) -> None:
    """``holders`` lists the right rows that hold each term."""
    for row in range(len(result)):
        line = result[row]
        shared = left_shared[row]
        for other in range(len(line)):
            line[other] = -shared * right_shared[other]
        for entry in _entries(left, row):
            value = left.values[entry]
            for held in _entries(holders, left.columns[entry]):
                line[np.uint64(holders.columns[held])] += value * holders.values[held]


def sums_by(groups: Ints, factors: Floats, rows: Sparse, base: Sparse) -> Sparse:
    """Add each row, times its factor, to the row of ``base`` that is its group."""
    is_member = groups >= 0
    members = Sparse(factors, groups, np.arange(len(groups) + 1), base.n_rows).where(is_member)
    result = rows.room(base.n_rows, len(base.values))
    _add_members(transposed(members), rows, base, np.full(rows.n_columns, -1), result)
    size = result.ends[-1]
    return result._replace(values=result.values[:size], columns=result.columns[:size])


@kernel
def _add_members(members: Sparse, rows: Sparse, base: Sparse, places: Ints, result: Sparse) -> None:
    """``places`` has the latest entry of the result for each column."""
    size = count(0)
    for group in range(len(base.ends) - 1):
        first = size
        size = _add_row(base, group, 1.0, first, size, places, result)
        for member in _entries(members, group):
            size = _add_row(
                rows, members.columns[member], members.values[member], first, size, places, result
            )
        result.ends[group + 1] = size


@routine
def _add_row(
    rows: Sparse, row: int, factor: float, first: int, size: int, places: Ints, result: Sparse
) -> int:
    for entry in _entries(rows, row):
        column = rows.columns[entry]
        if places[column] >= first:
            result.values[places[column]] += factor * rows.values[entry]
        else:
            places[column] = size
            result.columns[size] = column
            result.values[size] = factor * rows.values[entry]
            size += 1
    return size


@inline
def _entries(rows: Sparse, row: int) -> range:
    """An unsigned index needs no test for being negative."""
    return range(np.uint64(rows.ends[row]), np.uint64(rows.ends[row + 1]))

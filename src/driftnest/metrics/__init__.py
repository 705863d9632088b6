"""Scores of a clustering."""

from driftnest.metrics.contingency import adjusted_rand_index, f_measure, purity, rand_index

__all__ = ["adjusted_rand_index", "f_measure", "purity", "rand_index"]

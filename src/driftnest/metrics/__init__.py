"""Scores of a clustering."""

from driftnest.metrics.contingency import adjusted_rand_index, f_measure, purity, rand_index
from driftnest.metrics.mapping import CmmParts, age_weights, cmm, cmm_parts
from driftnest.metrics.scores import adjusted_mutual_information, id_stability, silhouette

__all__ = [
    "CmmParts",
    "adjusted_mutual_information",
    "adjusted_rand_index",
    "age_weights",
    "cmm",
    "cmm_parts",
    "f_measure",
    "id_stability",
    "purity",
    "rand_index",
    "silhouette",
]

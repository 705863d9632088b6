"""The constants of the method. None has a unit, so none depends on the data's."""

import functools
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Records
from driftnest.kernels.jit import inline


class Rules(NamedTuple):
    """Depths are logarithms of a ratio of densities, and evidence is in standard deviations."""

    # Memory.
    forgetting: float = 0.5  # How much of a measured change shortens the memory.
    silence: float = 100.0  # A cluster that gets none of this many expected rows loses half its memory.
    inertia: float = 1.0  # How fast the evidence needed to forget grows with the log of a calm's length.
    renewal: float = 0.5  # The share of micro-clusters seeded anew by a window that replaces everything.
    novelty: float = 3.0  # A row this many squared reaches from any micro-cluster starts one.
    wide_penalty: float = 0.45  # The share of its squared radius that counts against a micro-cluster.
    slow_rows: float = 30.0  # So many rows are one row of evidence, if each lies near the last dozen.
    # Density.
    bandwidth: float = 0.1  # Squared, as a share of the mean squared distance to the neighbors.
    smear: float = 0.7  # The share of its squared radius that widens a micro-cluster's kernel.
    category_blur: float = 0.1
    lattice_blur: float = 0.45
    extra_blur: float = 0.0  # As a share of the stream's variance.
    # Valleys.
    plateau_depth: float = 0.7
    peak_depth: float = 1.6
    density_evidence: float = 2.5
    density_hold: float = 0.75  # The evidence that keeps two known clusters apart.
    profile_depth: float = 0.2
    profile_evidence: float = 1.5
    profile_hold: float = -0.25
    firm_evidence: float = 2.3  # A valley this sure in a profile also holds for the groups' unions.
    slenderness: float = 40.0  # The most squared distance between centers, in squared widths of contact.
    saddle_priority: float = 3.0
    caution: float = 6.0  # How fast the evidence needed for a change grows with the log of a calm's length.
    overlap_margin: float = 5.0  # Overlapping groups must lie this many squared standard errors apart.
    thin_evidence: float = 5.0  # The extra evidence that a gap in a thin curve needs.
    # Noise.
    noise_depth: float = 3.5  # A micro-cluster this far below its cluster's usual density is noise.
    sparse_depth: float = 2.0  # A light group this far below its neighbors may be background noise.
    sparse_evidence: float = 0.6  # The extra that such a group needs, for each further unit of depth.
    claim: float = 25.0  # A micro-cluster claims rows within this many squared reaches.

    def at_granularity(self, granularity: float) -> "Rules":
        depths = "plateau_depth", "peak_depth", "profile_depth", "category_blur", "lattice_blur"
        evidence = "density_evidence", "density_hold", "profile_evidence", "firm_evidence"
        return self._replace(
            **{name: getattr(self, name) / granularity for name in depths},
            **{name: getattr(self, name) / granularity**0.5 for name in evidence},
            extra_blur=(0.05 * max(1 / granularity - 1, 0.0)) ** 2,
        )


RULES = np.dtype([(name, np.float64) for name in Rules._fields])


@functools.lru_cache(64)
def as_table(rules: Rules) -> Records:
    """Return the rules as one record, which compiled code passes as a single pointer."""
    return np.array([tuple(rules)], RULES)


@inline
def allow_for_thinness(rules: Records, thinness: float) -> None:
    """Density is measured as if in a plane, which squares its ratios along a curve."""
    rules.density_evidence += thinness * rules.thin_evidence
    rules.density_hold += thinness * rules.thin_evidence
    rules.profile_evidence *= 1 + thinness
    rules.noise_depth *= 1 + thinness

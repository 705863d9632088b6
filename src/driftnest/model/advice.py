"""Warnings for settings that cannot work on the rows at hand. The text before a colon names the kind."""

import numpy as np

from driftnest.kernels.arrays import Floats, Singles
from driftnest.kernels.scan import LIMIT
from driftnest.model.epsilon import EpsilonSearch, Trial

_FEWEST_ROWS = 30


def advise_on_epsilon(epsilon: float, points: Singles, share_alone: float, trial: Trial) -> str:
    """Warn if epsilon leaves most rows on their own, or spans all of them with room to spare."""
    if len(points) < _FEWEST_ROWS:
        return ""
    if share_alone > 0.5:
        problem = f"too small: at {epsilon:g}, {share_alone:.0%} of the first rows stand alone"
    elif epsilon > 2 * (width := float(np.linalg.norm(np.ptp(points, axis=0).astype(np.float64)))) > 0:
        problem = f"too large: {epsilon:g} is far more than the first rows span ({width:.3g})"
    else:
        return ""
    return (
        f"epsilon looks {problem}. Try epsilon={EpsilonSearch().update(points, trial, 0, 0):.3g}, or "
        "epsilon='auto'."
    )


def advise_on_magnitude(positions: Floats, gain: Floats) -> str:
    """Warn if squared distances would not fit the float32 numbers that scans use."""
    ordered, trim = np.sort(positions, axis=0), len(positions) // 20
    width = float(np.max((ordered[-1 - trim] - ordered[trim]) * gain))
    if width > LIMIT / 10 or 0 < width < 10 / LIMIT:
        return (
            f"Distances are out of range: the rows span {width:.3g}, which cannot be measured "
            "exactly. Set scale='range'."
        )
    return ""

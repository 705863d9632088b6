"""Group a window's texts by average linkage, with a chain of nearest neighbors."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, kernel, reduction, routine

_GONE = np.float32(-1e30)


def average_linkage(similarities: Floats, least: float) -> Ints:
    """Join groups while their mean similarity is at least ``least``. Number them by their first text."""
    n_texts = len(similarities)
    roots = np.arange(n_texts)
    bars = np.zeros(n_texts, np.float32)
    means = np.empty((n_texts, n_texts), np.float32)
    _mirror(similarities, means)
    _link(means, least, np.ones(n_texts), bars, np.empty(n_texts, np.int64), roots)
    return (np.cumsum(roots == np.arange(n_texts)) - 1)[roots]


@kernel
def _mirror(similarities: Floats, means: Singles) -> None:
    """Copy one triangle into both. If rounding left them unequal, a chain could become a circle."""
    for text in range(len(means)):
        for other in range(text):
            value = similarities[text, other]
            value = min(value, 1.0) if value > -1 else -1.0
            means[text, other] = value
            means[other, text] = value
        means[text, text] = _GONE


@kernel
def _link(means: Singles, least: float, sizes: Floats, bars: Singles, chain: Ints, roots: Ints) -> None:
    """A group is its first text. ``bars`` rules out those that are absorbed, or too far from all others."""
    n_texts = len(means)
    for start in range(n_texts):
        length = count(0)
        while length or not bars[start]:
            if not length:
                chain[0] = start
                length = count(1)
            last = chain[length - 1]
            best = _highest(means[last], bars)
            if not best >= least:  # A mean of lower similarities is lower too, so this group is complete.
                bars[last] = _GONE
                length -= 1
            elif length > 1 and means[last, chain[length - 2]] >= best:
                _join(means, min(last, chain[length - 2]), max(last, chain[length - 2]), sizes, bars, roots)
                length -= 2
            else:
                nearest = count(0)
                while means[last, nearest] + bars[nearest] < best:
                    nearest += 1
                chain[length] = nearest
                length += 1
    for text in range(n_texts):
        roots[text] = roots[roots[text]]


@reduction
def _highest(values: Singles, bars: Singles) -> np.float32:
    best = _GONE
    for index in range(len(values)):
        value = values[index] + bars[index]
        best = value if value > best else best
    return best


@routine
def _join(means: Singles, kept: int, gone: int, sizes: Floats, bars: Singles, roots: Ints) -> None:
    share = np.float32(sizes[gone] / (sizes[kept] + sizes[gone]))
    sizes[kept] += sizes[gone]
    bars[gone] = _GONE
    roots[gone] = kept
    line = means[kept]
    other_line = means[gone]
    for other in range(len(line)):
        line[other] += share * (other_line[other] - line[other])
    line[kept] = _GONE
    for other in range(len(line)):
        if not bars[other]:
            means[other, kept] = line[other]

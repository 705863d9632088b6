"""Generated streams with their true labels and events, and the papers' public data sets."""

from driftnest.datasets.drifting import drifting_rbf, scripted
from driftnest.datasets.machines import machine
from driftnest.datasets.papers import gaussians, random_rbf
from driftnest.datasets.public import load
from driftnest.datasets.still import mixed_densities, shapes
from driftnest.datasets.stream import GeneratedStream, TrueEvent, with_noise

__all__ = [
    "GeneratedStream",
    "TrueEvent",
    "drifting_rbf",
    "gaussians",
    "load",
    "machine",
    "mixed_densities",
    "random_rbf",
    "scripted",
    "shapes",
    "with_noise",
]

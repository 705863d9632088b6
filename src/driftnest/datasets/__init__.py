"""Generated streams, with their true labels and events."""

from driftnest.datasets.drifting import drifting_rbf, scripted
from driftnest.datasets.still import mixed_densities, shapes
from driftnest.datasets.stream import GeneratedStream, TrueEvent, with_noise

__all__ = [
    "GeneratedStream",
    "TrueEvent",
    "drifting_rbf",
    "mixed_densities",
    "scripted",
    "shapes",
    "with_noise",
]

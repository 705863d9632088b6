"""Cluster endless, drifting data streams, with lasting cluster ids and change events."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftnest.algorithms.acsc.estimator import ACSC
    from driftnest.algorithms.autostream.estimator import AutoStream
    from driftnest.algorithms.clustream.estimator import CluStream
    from driftnest.algorithms.clustree.estimator import ClusTree
    from driftnest.algorithms.cndenstream.estimator import CNDenStream, Network
    from driftnest.algorithms.denstream.estimator import DenStream
    from driftnest.algorithms.topics.estimator import TopicStream
    from driftnest.api.algorithms import load
    from driftnest.api.backtest import BacktestResult, backtest
    from driftnest.api.run import RunResult, run
    from driftnest.errors import DriftnestWarning, InputError, ModelFileError, RowError
    from driftnest.model.estimator import StreamClusterer
    from driftnest.model.fleet.estimator import FleetClusterer
    from driftnest.model.keyed.estimator import KeyedClusterer
    from driftnest.monitor.alert import Alert
    from driftnest.tracking.catalog import CatalogEntry, Profile
    from driftnest.tracking.events import Cluster, Contrast, Event, Oscillation
    from driftnest.tracking.summary import MicroClusters, WindowSummary

__version__ = "0.2.0"

# Names load on first use, so that the command starts fast and a run imports one algorithm.
_HOMES = {
    "algorithms.autostream.estimator": ["AutoStream"],
    "algorithms.acsc.estimator": ["ACSC"],
    "algorithms.cndenstream.estimator": ["CNDenStream", "Network"],
    "algorithms.denstream.estimator": ["DenStream"],
    "algorithms.clustream.estimator": ["CluStream"],
    "algorithms.clustree.estimator": ["ClusTree"],
    "algorithms.topics.estimator": ["TopicStream"],
    "api.algorithms": ["load"],
    "api.backtest": ["BacktestResult", "backtest"],
    "api.run": ["RunResult", "run"],
    "errors": ["DriftnestWarning", "InputError", "ModelFileError", "RowError"],
    "model.estimator": ["StreamClusterer"],
    "monitor.alert": ["Alert"],
    "tracking.catalog": ["CatalogEntry", "Profile"],
    "tracking.events": ["Cluster", "Contrast", "Event", "Oscillation"],
    "model.fleet.estimator": ["FleetClusterer"],
    "model.keyed.estimator": ["KeyedClusterer"],
    "tracking.summary": ["MicroClusters", "WindowSummary"],
}
_SUBPACKAGES = ["datasets", "evaluation", "metrics", "plot"]

__all__ = [
    "ACSC",
    "Alert",
    "AutoStream",
    "BacktestResult",
    "CNDenStream",
    "CatalogEntry",
    "CluStream",
    "ClusTree",
    "Cluster",
    "Contrast",
    "DenStream",
    "DriftnestWarning",
    "Event",
    "FleetClusterer",
    "InputError",
    "KeyedClusterer",
    "MicroClusters",
    "ModelFileError",
    "Network",
    "Oscillation",
    "Profile",
    "RowError",
    "RunResult",
    "StreamClusterer",
    "TopicStream",
    "WindowSummary",
    "backtest",
    "load",
    "run",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"driftnest.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"driftnest.{module}"), name)
    raise AttributeError(f"module 'driftnest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES, "__version__"])

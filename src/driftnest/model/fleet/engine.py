"""What an algorithm may add for fleets."""

from dataclasses import dataclass

from driftnest.model.engine import Engine
from driftnest.tracking.fleet.excursions import Excursions


@dataclass(kw_only=True)
class KeepsExcursions(Engine):
    """An engine that holds, beside its own clusters, those that the rows of a single key have formed."""

    excursions: Excursions | None = None  # The fleet sets them.

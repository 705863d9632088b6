"""Checks of saved state that several engines share."""

from typing import Any

from driftnest.storage.kinds import require


def require_past(time: float, settings: Any) -> None:
    require(time <= max(settings["last_row_time"], 0), "a time lies in the future")


def check_epsilon_search(engine: Any, settings: Any) -> None:
    """An engine has a search exactly if its epsilon is "auto"."""
    search = engine.search
    require((search is not None) == (settings["epsilon"] == "auto"), "epsilon has the wrong source")
    if search:
        require(bool(search.unit) == bool(search.breadth), "a radius has no unit")

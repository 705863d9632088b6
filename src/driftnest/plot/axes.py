"""matplotlib is optional, so it loads only when something is drawn."""

from typing import Any


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]

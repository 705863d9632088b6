"""On a first run, a second process compiles the tracker while this one compiles the algorithm."""

import atexit
import os
import subprocess
import sys
from typing import Any

import numpy as np

from driftnest.tracking.catalog import Catalog
from driftnest.tracking.run import track_run
from driftnest.tracking.tracker import Tracker


def share_compiling(begun: Any) -> None:
    """``begun`` is the first kernel that this process has had to compile."""
    compiled = track_run.__wrapped__  # type: ignore[attr-defined]
    cache = compiled._cache
    if begun is compiled or compiled.overloads or not cache.cache_path or (os.cpu_count() or 1) < 2:
        return
    silent = subprocess.DEVNULL
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=silent, stdout=silent, stderr=silent
    )
    atexit.register(helper.wait)
    atexit.register(helper.kill)  # The last one runs first.
    load = cache.load_overload
    cache.load_overload = lambda *wanted: (helper.wait(), load(*wanted))[1]


if __name__ == "__main__":
    Tracker.start(1.0, np.ones(1)).expire([], 0, 0.0, Catalog.start(1))

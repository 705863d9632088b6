"""What a monitor is shown."""

from collections.abc import Sequence
from typing import NamedTuple

from driftnest.kernels.arrays import Floats, Ints


class Arrival(NamedTuple):
    """A cluster that one of the rows has just completed."""

    cluster: int
    offset: int  # Of that row, in its step.
    ages: Ints  # For each of its rows so far, how many rows before that one it came.
    # Whether its first row is a reason to page, as for a log's first error of a kind.
    is_urgent: bool = False


class Subject(NamedTuple):
    """What holds for all rows of a stream."""

    n_features: int
    feature_names: Sequence[str] | None = None
    key_names: Sequence[str] | None = None  # In a fleet.
    has_lasting_ids: bool = False  # Whether a cluster that stops coming has really stopped.
    is_mixed: bool = False  # Whether the rows of several clusters come among each other.


class MonitorStep(NamedTuple):
    """The next rows, and their labels."""

    values: Floats
    times: Floats
    labels: Ints  # A cluster, -1 for noise, `UNSURE` or `CONTINUED`.
    numbers: Ints  # Each row's number within its key.
    keys: Ints  # Each row's key, by number. One stream is key 0.
    scores: Floats  # An output: each row's alert score.
    subject: Subject
    arrivals: Sequence[Arrival] = ()
    # In a fleet: what its peers leave unexplained of the key's previous row, or NaN if that had none.
    peer_residuals: Floats | None = None
    loads: Floats | None = None  # With those: what all keys share of each reading, and clusters do not see.

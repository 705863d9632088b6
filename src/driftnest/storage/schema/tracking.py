"""The outlier buffer."""

from driftnest.storage.kinds import Array, Record
from driftnest.storage.values import COUNT, LABEL

OUTLIER_BUFFER = Record(places=Array(COUNT, "n"), owners=Array(LABEL, "n"))

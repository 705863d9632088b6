"""Values that many records hold. Their bounds are wide, but keep sums and products of them finite."""

import math
from typing import Annotated

from driftnest.storage.kinds import DIMENSIONS, Array, Exactly, integer, real

TEXT = Exactly(str)
FLAG = Exactly(bool)
BIT = integer(0, 1)
INDEX = integer(-1)  # -1 is none.
COUNT = integer()
ID = integer()
LABEL = integer(-1)
PLACE = real(-1e101, 1e101)
VARIANCE = real(0, 1e203)
TIME = real(-1e101, 1e101)
AMOUNT = real(0)
WEIGHT = real(0, 1e80)
POSITIVE = real(5e-324)
ANY_REAL = real(-math.inf, math.inf)
GAIN = real(5e-324)

Count = Annotated[int, COUNT]
Id = Annotated[int, ID]
Label = Annotated[int, LABEL]
Time = Annotated[float, TIME]
Amount = Annotated[float, AMOUNT]
Weight = Annotated[float, WEIGHT]

POSITION = Array(PLACE, DIMENSIONS)
MOMENTS = {"means": Array(PLACE, "n", DIMENSIONS), "variances": Array(VARIANCE, "n", DIMENSIONS)}

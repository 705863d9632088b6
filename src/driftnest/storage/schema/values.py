"""Values that many records hold. Their bounds are wide, but keep sums and products of them finite."""

import math

from driftnest.storage.kinds import DIMENSIONS, Array, Exactly, Record, integer, real

TEXT, FLAG = Exactly(str), Exactly(bool)
COUNT, ID, LABEL = integer(), integer(), integer(-1)
PLACE, VARIANCE = real(-1e101, 1e101), real(0, 1e203)
TIME, AMOUNT, WEIGHT = real(-1e101, 1e101), real(0), real(0, 1e80)
POSITIVE, ANY_REAL = real(5e-324), real(-math.inf, math.inf)
GAIN = real(5e-324)

POSITION = Array(PLACE, DIMENSIONS)
MOMENTS = {"means": Array(PLACE, "n", DIMENSIONS), "variances": Array(VARIANCE, "n", DIMENSIONS)}
SPACE = Record(origin=POSITION, gain=Array(GAIN, DIMENSIONS))

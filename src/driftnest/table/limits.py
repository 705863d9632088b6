"""The limits on a row of features."""

MAX_FEATURES = 20_000
# Weighted sums of squares of such values still fit a float64.
MAX_VALUE = 1e100

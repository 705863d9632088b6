"""The contract of every estimator: checks, windows, the clock, scaling and keys."""

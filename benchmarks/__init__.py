"""Measurements behind the figures in the docs. Run `python -m benchmarks --help`."""

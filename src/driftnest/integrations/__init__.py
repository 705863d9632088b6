"""Adapters to other libraries. Each needs that library installed."""

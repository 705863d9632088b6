"""Alerts on their way to a person."""

"""Folders, and files that grow and are rotated."""

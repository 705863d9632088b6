"""Compiled building blocks that the algorithms share. They see arrays and numbers only."""

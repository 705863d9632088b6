"""What becomes of labeled rows."""

"""Finding one's place in the input."""

"""What several methods need, but not all."""

"""Entry points that wire the lower layers together."""

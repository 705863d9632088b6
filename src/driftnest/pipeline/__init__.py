"""Source -> features -> model -> sinks and observers. Nothing here knows which algorithm runs."""

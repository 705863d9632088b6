"""One HTML page that shows a run, made from a bounded history."""

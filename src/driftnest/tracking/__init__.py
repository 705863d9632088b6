"""From one summary of micro-clusters after another to lasting ids and events."""

"""The view by order: a stream that holds one state after another."""

"""Tables in and out, as Arrow batches. Nothing here knows about models."""

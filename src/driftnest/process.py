"""What kind of process this is."""

is_command = False  # If so, no user's code ever sees an estimator.

"""One folder for each algorithm: its estimator, and a file for each step of its method."""

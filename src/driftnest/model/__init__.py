"""What every estimator shares: checks, scaling, windows, lasting ids, events and the saved format."""

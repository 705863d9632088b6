"""A run: rows go from a source through a model to sinks and observers.

Read `runner.py` first, which is the loop. `intake.py` makes batches of features from the input, `labeler.py`
feeds them to the model, and `outputs/` takes the labeled rows. `checkpoint.py` commits the model together
with the positions in the input and the outputs, so that a run can resume. Nothing here knows which algorithm
runs.
"""

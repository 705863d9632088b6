"""One HTML page that shows a run, in a size that does not grow with the stream.

Read `recorder.py` first. It observes the run, and keeps a bounded `History` for each key that is shown.
Alerts come from the run's alert log, and `close_ups.py` keeps the readings around them. `views.py` makes
plain data of all that, `page.py` puts it in the template, and `assets/` has a JavaScript module for each
section of the page.
"""

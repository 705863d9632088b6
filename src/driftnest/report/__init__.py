"""One HTML page that shows a run, in a size that does not grow with the stream.

Read `recorder.py` first. It observes the run, and keeps a bounded `History` for each key that is shown.
Alerts come from the run's alert log, `curves.py` says what shows the cause of each, and `close_ups.py` keeps
that. `views.py` makes plain data of it all, `page.py` puts it in the template, and `assets/` has a JavaScript
module for each section of the page.
"""

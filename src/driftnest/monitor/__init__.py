"""From a stream's rows and labels to its alerts. Read `scan.py` first: it takes one row through every stage.

Each reading gives a few residuals (`residuals.py`), and each residual a few moving means. Each such
statistic is judged against its own past peaks (`bars.py`), and a row's statistics give one score
(`score.py`). A score above the limit opens a case (`cases.py`), which becomes an incident with a cause
(`causes.py`) and a sentence (`wording.py`). `monitor.py` holds the state and the open incidents, and
`constants.py` the constants.
"""

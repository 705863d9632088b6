"""Give each step of one input to a runner for each sensitivity.

A monitor's state depends on its sensitivity, so only a learner of its own raises just what a run would.
"""

from collections.abc import Iterable
from dataclasses import replace

from driftnest.pipeline.backtest.coverage import Coverage
from driftnest.pipeline.backtest.tally import Tally
from driftnest.pipeline.batch import Delivery
from driftnest.pipeline.outputs.alerts import Alerter
from driftnest.pipeline.outputs.writing import ALERTS
from driftnest.pipeline.runner import Runner


def replay(runners: list[Runner], deliveries: Iterable[Delivery], coverage: Coverage) -> list[Tally]:
    tallies = [_tally_for(runner, coverage) for runner in runners]
    for delivery in deliveries:
        positions = coverage.take(delivery)
        for runner, tally in zip(runners, tallies, strict=True):
            tally.expect(positions)
            runner.take(_with_own_rows(delivery))
        if runners[0].stop.is_set():
            break
    for runner in runners:
        runner.end()
    return tallies


def _tally_for(runner: Runner, coverage: Coverage) -> Tally:
    tally = Tally(runner.labeler.learner.template.sensitivity, coverage)
    alerter = runner.observers[ALERTS]
    assert isinstance(alerter, Alerter)
    alerter.listeners.append(tally.hear)
    runner.observers["tally"] = tally
    return tally


def _with_own_rows(delivery: Delivery) -> Delivery:
    """A labeler fills in rates, categories and missing values in place."""
    if delivery.batch is None:
        return delivery
    return replace(delivery, batch=replace(delivery.batch, rows=delivery.batch.rows.copy(order="K")))

"""A doubt about the columns that the first rows cannot show."""

from driftnest.errors import warn
from driftnest.pipeline.batch import Delivery
from driftnest.pipeline.observer import Observer
from driftnest.table.column_rules import LONG_FORM, ONE_SENSOR
from driftnest.table.encoding import Encoding


class SecondSensor(Observer):
    """A long table that is sorted by sensor begins like the table of a single one."""

    def __init__(self, planned: Encoding) -> None:
        found = planned.findings.items()
        self._doubts = {name: str(sensors) for name, (rule, sensors) in found if rule is ONE_SENSOR}
        self._seen: set[object] = set()

    def before(self, delivery: Delivery) -> None:
        for name, sensors in list(self._doubts.items())[:1] if delivery.batch else ():
            assert delivery.batch
            self._seen.update(delivery.batch.table[sensors].unique()[:2].to_pylist())
            if len(self._seen) > 1:
                warn(*Encoding([], {name: (LONG_FORM, sensors)}).said(leaves_out=False))
                self._doubts.clear()

"""The observers that keep state in a checkpoint, and the schema of each one's state."""

from driftnest.pipeline.outputs.alerts import ALERTER_STATE
from driftnest.pipeline.outputs.journal import JOURNAL, JOURNAL_STATE
from driftnest.pipeline.outputs.writing import ALERTS
from driftnest.report.recorder import REPORT, Recording
from driftnest.storage.declare import schema_of

OBSERVER_STATES = {ALERTS: ALERTER_STATE, JOURNAL: JOURNAL_STATE, REPORT: schema_of(Recording)}

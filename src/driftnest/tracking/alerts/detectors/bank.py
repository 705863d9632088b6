"""All detectors of one stream, and the memory that they keep for each of its latest clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, record_type
from driftnest.kernels.jit import count, kernel
from driftnest.storage.schema.alerts import DETECTORS
from driftnest.tracking.alerts.detectors import absence, pace, schedule, shift, spike, stuck
from driftnest.tracking.alerts.detectors.rarity import FINDING, N_LINES, Rows, Rules, forget_peaks

SPIKE, SHIFT, STUCK, SCHEDULE, SURGE, GAP, ABSENCE = range(7)
N_DETECTORS = 7
MOST_STATES = 32  # Beyond this, the longest absent is forgotten.
MOST_FEATURES, MOST_SCHEDULED = 1000, 32
STATE = record_type("cluster n_rows last_row")
_FREE = -3


@DETECTORS.bind
@dataclass
class Detectors:
    steps: Floats  # One for each feature that is watched.
    states: Records
    spikes: Floats  # These four have an entry for each state.
    shifts: Floats
    runs: Floats
    absences: Floats
    paces: Floats
    calendar: schedule.Calendar | None = None

    @classmethod
    def start(cls, n_features: int) -> Self:
        spikes, shifts, runs = (np.zeros((0, each.SIZE, n_features)) for each in (spike, shift, stuck))
        absences, paces = np.zeros((0, absence.SIZE, 1)), np.zeros((pace.SIZE, 1))
        return cls(np.full(n_features, 1e-100), np.zeros(0, STATE), spikes, shifts, runs, absences, paces)

    def scan(
        self,
        values: Floats,
        times: Floats,
        clock: Floats,
        labels: Ints,
        first: int,
        is_timed: bool,
        is_mixed: bool,
        rules: Rules,
    ) -> Records:
        """Return each detector's finding for each row. ``clock`` is empty unless the times are dates."""
        rows = Rows(
            values, times, clock, labels, *self._place(labels, first, is_mixed), self.steps, is_mixed, first
        )
        findings = np.zeros((N_DETECTORS, len(times)), FINDING)
        absence.scan(rows, self.absences, rules, findings[ABSENCE])
        if len(self.steps):
            spike.scan(rows, self.spikes, rules, findings[SPIKE])
            shift.scan(rows, self.shifts, rules, False, findings[SHIFT])
            stuck.scan(rows, self.runs, rules, findings[STUCK])
        if is_timed:
            pace.scan(rows, self.paces, rules, findings[SURGE], findings[GAP])
        if len(clock):
            self.calendar = schedule.with_room(
                self.calendar, values[0, : MOST_SCHEDULED * (len(self.steps) <= MOST_SCHEDULED)], clock
            )
            schedule.scan(rows, self.calendar, rules, findings[SPIKE], findings[SCHEDULE])
        return findings

    def scan_spikes(self, values: Floats, times: Floats, labels: Ints, first: int, rules: Rules) -> Records:
        """Judge the mixed rows of a fleet, which has its own warm-up."""
        places, findings = self._place(labels, first, True), np.zeros(len(times), FINDING)
        rows = Rows(values, times, times[:0], labels, *places, self.steps, True, spike.FOUNDING_ROWS)
        spike.scan(rows, self.spikes, rules, findings)
        return findings

    def forget(self, clusters: list[int]) -> None:
        """Start afresh on clusters whose rows are no longer what they were."""
        is_gone = np.isin(self.states["cluster"], clusters)
        self.states["n_rows"][is_gone], self.absences[is_gone], self.shifts[is_gone] = 0, 0.0, 0.0

    def forget_latest(self) -> None:
        statistics = self.spikes[:, spike.FIRST_STATISTIC :]
        for start in range(0, statistics.shape[1], N_LINES):
            forget_peaks(statistics[:, start : start + N_LINES])
        self.spikes[:, spike.RESIDUALS : spike.FIRST_STATISTIC] = 0.0

    def renumber(self, new_ids: dict[int, int]) -> None:
        for ids in self.states["cluster"], self.absences[:, absence.CLUSTER, 0], *(self.calendar or ())[-1:]:
            ids[:] = [new_ids.get(int(cluster), min(cluster, -1)) for cluster in ids.tolist()]

    def _place(self, labels: Ints, first: int, is_mixed: bool) -> tuple[Ints, Ints]:
        states = np.full(MOST_STATES, np.array((_FREE, 0, -1), STATE))
        places = np.empty((2, len(labels)), np.int64)
        states[: len(self.states)] = self.states
        n_states = _place(labels, first, is_mixed, states, len(self.states), places[0], places[1])
        if n_more := n_states - len(self.states):
            self.spikes, self.shifts, self.runs, self.absences = (
                np.concatenate([each, np.zeros((n_more, *each.shape[1:]))])
                for each in (self.spikes, self.shifts, self.runs, self.absences)
            )
        self.states = states[:n_states]
        return places[0], places[1]


@kernel
def _place(
    labels: Ints, first: int, is_mixed: bool, states: Records, n_states: int, places: Ints, ages: Ints
) -> int:
    """A row with no label is judged by the state that it broke into."""
    place = count(0)
    for other in range(n_states):
        place = other if states[other].last_row > states[place].last_row else place
    for row in range(len(labels)):
        if (labels[row] >= 0 or not n_states) and states[place].cluster != labels[row]:
            for other in range(min(n_states + 1, len(states))):
                is_own = states[other].cluster == labels[row]
                place = other if is_own or states[other].last_row < states[place].last_row else place
                if is_own:
                    break
            if states[place].cluster != labels[row]:
                states[place].cluster, states[place].n_rows = labels[row], 0
            n_states = max(n_states, place + 1)
        places[row], ages[row] = place, states[place].n_rows
        if labels[row] >= 0 or not is_mixed or states[place].last_row < 0:
            states[place].n_rows = ages[row] + (labels[row] >= 0 or not is_mixed)
            states[place].last_row = first + row
    return n_states

"""The monitor: it holds the state and the open incidents, and runs the compiled scan over each step."""

import copy
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import unchecked
from driftnest.monitor import incidents, memory, outages, scan, silence, tables
from driftnest.monitor.alert import Alert
from driftnest.monitor.constants import BLOCK_ROWS, GLANCE_ROWS, LIMIT
from driftnest.monitor.incidents import Incident
from driftnest.monitor.inherited import Inherited
from driftnest.monitor.lines import lines_for
from driftnest.monitor.outages import Outage
from driftnest.monitor.pages import Pager
from driftnest.monitor.state import (
    N_SLOTS,
    NONE,
    POOLED,
    TOTAL,
    State,
    Work,
    clear,
    grown,
    new_state,
    new_work,
)
from driftnest.monitor.step import MonitorStep, Subject
from driftnest.monitor.view import KeyView
from driftnest.storage.declare import rule_of, saved, schema_of
from driftnest.storage.kinds import Maybe, real, require
from driftnest.storage.values import Count
from driftnest.tracking.catalog import Catalog

_DATES = 1e8, 1e10  # Seconds from 1970. Times between these are dates.
_NO_CLUSTER = 2**40
_scan = unchecked(scan.scan)
_gather_first = unchecked(scan.gather_first)


class Transition(NamedTuple):
    """An incident has opened or closed. Its alert has no name and no summary until `describe` gives them."""

    place: int  # The offset in its step of the row that raised it.
    alert: Alert


@saved
@dataclass
class Monitor:
    """Decides whether to page, for one stream or for the keys of a fleet.

    Its results do not depend on how the rows are cut into steps.
    """

    is_timed: bool
    is_fleet: bool = False
    is_fixed: bool = False  # Whether it monitors a model that does not learn.
    is_dated: bool = False  # Whether the times are seconds from 1970.
    sensitivity: Annotated[float, real(0.1, 10)] = 1.0
    timezone: str | None = None
    n_judged: Count = 0  # The rows that a fixed model has been shown.
    # None until `prepare` is called.
    state: Annotated[State, Maybe(schema_of(State))] = None  # type: ignore[assignment]
    incidents: dict[Count, list[Incident]] = field(default_factory=dict)  # By key.
    outages: list[Outage] = field(default_factory=list)
    inherited: list[Inherited] = field(default_factory=list)

    def prepare(self, n_features: int, n_readings: int, catalog: Catalog) -> None:
        """Make the arrays. The readings are all of the features, or none."""
        state = new_state(
            n_features, n_readings, len(lines_for(n_readings, self.is_timed, self.is_fleet)), self.is_timed
        )
        if self.is_fleet:
            state = state._replace(profiles=grown(state.profiles, 1))
            state.profiles.table["is_used"][POOLED] = True
        troubled = [each.cluster for each in self.inherited if each.cluster is not None]
        self.state = memory.seeded(state, catalog, troubled)

    @property
    def lines(self) -> Records:
        return lines_for(len(self.state.resolutions), self.is_timed, self.is_fleet)

    @property
    def _boost(self) -> float:
        """What the sensitivity multiplies scores by. It divides the limit's height above the usual peak."""
        return LIMIT / (1 + (LIMIT - 1) / self.sensitivity)

    def observe(self, step: MonitorStep, catalog: Catalog) -> list[Transition]:
        """Take the next rows, write their scores, and return the incidents that open or close."""
        if not len(step.labels):
            return []
        rows = self._rows_of(step, catalog)
        is_one_source = step.subject.key_names is None or len(step.subject.key_names) == 1
        minds_absence = step.subject.has_lasting_ids and is_one_source
        settings = scan.Settings(LIMIT / self._boost, self.is_timed, self.is_fleet, minds_absence)
        work = new_work(len(self.state.resolutions), len(self.lines))
        transitions = []
        arrivals = [] if self.is_fleet else [each for each in step.arrivals if not each.is_urgent]
        start = 0
        while start < len(step.labels):
            start, needs = _scan(rows, start, self.state, self.lines, settings, work)
            while arrivals and arrivals[0].offset < start:
                arrival = arrivals.pop(0)
                first_row = rows.numbers[arrival.offset] - arrival.ages.max()
                if len(arrival.ages) > arrival.ages.max() / 2:  # Most rows since its first are in it.
                    incidents.rename(self.incidents.get(0, []), int(rows.labels[arrival.offset]), first_row)
            if needs:
                alerts = self._attend(needs, rows, start - 1, work, step.subject, catalog)
                transitions += [Transition(start - 1, alert) for alert in alerts]
        transitions = self._follow_inherited(step._replace(labels=rows.labels)) + transitions
        return sorted(transitions, key=lambda each: each.place)

    def waiting_keys(self) -> Ints:
        """Return the keys that have a page that waits for more rows."""
        keys = self.state.keys.table
        with_case = np.flatnonzero((keys["is_used"] > 0) & (keys["case"] != NONE))
        waiting = with_case[self.state.cases.table["due"][keys["case"][with_case]] != NONE]
        senders = [outage.sender for outage in self.outages if outage.sender is not None]
        return np.union1d(waiting, np.array(senders, np.int64))

    def troubled_keys(self) -> list[int]:
        """Return the keys that have open incidents."""
        return sorted({*self.incidents, *(each.key for each in self.inherited)})

    def raise_waiting(self, numbers: Ints, subject: Subject, catalog: Catalog) -> list[Alert]:
        """Raise the pages of these `waiting_keys` now."""
        alerts = []
        for number in numbers.tolist():
            view = self._view(number)
            if view.key["case"] == NONE or view.case["due"] == NONE:
                continue
            pager = Pager(view, catalog, subject, self._boost, self.is_fixed)
            open_incidents = self.incidents.pop(number, [])
            alerts += self._raise_page(view, pager, open_incidents)
            if open_incidents:
                self.incidents[number] = open_incidents
        for number in numbers.tolist():
            alerts += outages.send(self.outages, self._view(number))
        return alerts

    def tell_if_silent(self, time: float, subject: Subject, catalog: Catalog) -> list[Alert]:
        """For one stream among others: raise a silence if those have gone on to this time without it."""
        if not self.state or not self.is_timed or not len(self.state.keys.table):
            return []
        totals = self.state.totals
        last_time = totals["time"].copy()
        totals["time"] = time
        alerts = self._tell_of_silence(subject, catalog)
        totals["time"] = last_time
        return alerts

    def end_incidents(self, numbers: Ints) -> list[Alert]:
        """Return an `over` for each open alert of these keys, which have stopped."""
        ended = set(numbers.tolist())
        alerts = [each.over(each.last_row, each.last_time) for each in self.inherited if each.key in ended]
        self.inherited = [each for each in self.inherited if each.key not in ended]
        for number in [number for number in numbers.tolist() if number in self.incidents]:
            view = self._view(number)
            open_incidents = self.incidents.pop(number)
            if view.key["case"] != NONE:
                view.claims["is_held"] = False
                view.case["n_claims"] = 0
                incidents.release(view, open_incidents, is_last=True)
            for incident in open_incidents:
                if incident.missing is not None:
                    slot = int(self.state.clusters.table["id"].searchsorted(incident.missing))
                    incidents.find(view, slot, open_incidents)
            incidents.end_silence(view, open_incidents)
            alerts += incidents.close(view, open_incidents)
        return outages.take_overs(alerts, self.outages)

    def drop_keys(self, numbers: Ints) -> None:
        """Forget keys whose incidents have ended."""
        for outage in self.outages:
            outage.drop_members(numbers.tolist())
        tables.drop_keys(self.state, numbers[numbers < len(self.state.keys.table)])

    def only(self, numbers: Ints) -> Self:
        """Return a copy of a fleet's monitor with these keys, numbered in this order."""
        new_numbers = {number: new for new, number in enumerate(numbers.tolist())}
        return replace(
            self,
            state=self.state and tables.only_keys(self.state, numbers),
            incidents={
                new_numbers[key]: copy.deepcopy(open_incidents)
                for key, open_incidents in sorted(self.incidents.items())
                if key in new_numbers
            },
            outages=outages.renumbered(self.outages, new_numbers),
            inherited=[
                replace(each, key=new_numbers[each.key]) for each in self.inherited if each.key in new_numbers
            ],
        )

    def restart(self) -> None:
        """Begin one stream again from other rows. What is usual stays known."""
        clear(self.state.keys, slice(None))
        clear(self.state.cases, slice(None))
        for name in "is_used", "quarter", "n_in_quarter":
            self.state.profiles.table[name] = 0
        self.state.profiles.quarters[:, TOTAL] = 0.0
        for name in "is_missing", "n_seen", "is_urgent":
            self.state.clusters.table[name] = 0
        self.incidents = {}

    def silence_open(self) -> None:
        """Keep the open incidents, but raise no `over` when they end."""
        for open_incidents in self.incidents.values():
            for incident in open_incidents:
                incident.alert = None

    def reset_reference(self) -> None:
        """Learn every bar and reference afresh. With no bars all lines are back, so open incidents end."""
        if not self.state:
            return
        profiles = self.state.profiles
        for array in (
            profiles.bars,
            profiles.n_blocks,
            profiles.moments,
            profiles.covariances,
            self.state.clusters.references,
        ):
            array[:] = 0.0
        profiles.table["n_related"] = 0
        clusters = self.state.clusters.table
        clusters["n_reference"] = 0
        is_visited = np.isin(clusters["id"], self.state.cases.visits["cluster"])
        clusters["n_usual"][is_visited] = self.state.totals["n_usual"]
        self.state.cases.claims["state"] = NONE
        self.state.cases.visits["is_accepted"] = True

    def follow(
        self, values: Floats, shown: Ints, settled: Ints, heirs: dict[int, int], catalog: Catalog
    ) -> None:
        """Take note of a refresh, which gave these rows other labels, and merged ids into their ``heirs``."""
        self.state = memory.with_moved_rows(
            self.state, catalog.joined(shown), catalog.joined(settled), values
        )
        if heirs:
            memory.accept_visits(self.state, heirs)
            self.renumber(heirs)
        self.state = memory.pruned(self.state, catalog)

    def renumber(self, new_ids: dict[int, int], is_whole: bool = False) -> None:
        """Replace ids. If the mapping ``is_whole``, those that it lacks get ids that no cluster has."""
        if is_whole:
            known = self.state.clusters.table["id"].tolist()
            new_ids = {cluster: _NO_CLUSTER + cluster for cluster in known if cluster >= 0} | new_ids
        self.state = memory.with_new_ids(self.state, new_ids)
        for outage in self.outages:
            outage.cluster = new_ids.get(outage.cluster, outage.cluster)
            cluster = outage.alert.cluster
            outage.alert = replace(outage.alert, cluster=new_ids.get(cluster, cluster))
        for open_incidents in self.incidents.values():
            for incident in open_incidents:
                visits = [new_ids.get(cluster, cluster) for cluster in incident.visits]
                incident.visits = list(dict.fromkeys(visits))
                incident.counts = memory.summed_by_new_id(incident.counts, new_ids)
                if incident.missing is not None:
                    heir = new_ids.get(incident.missing, incident.missing)
                    table = self.state.clusters.table
                    incident.missing = heir if table["is_missing"][table["id"] == heir].any() else None
                if incident.alert and incident.alert.cluster in new_ids:
                    incident.alert = replace(incident.alert, cluster=new_ids[incident.alert.cluster])

    def open_clusters(self) -> list[int]:
        """Return the ids that open alerts name."""
        alerts = [each.alert for open_incidents in self.incidents.values() for each in open_incidents]
        alerts += [each.alert for each in self.inherited]
        return [alert.cluster for alert in alerts if alert]

    def _view(self, number: int) -> KeyView:
        return KeyView(self.state, self.lines, number, self.is_fleet)

    def _attend(
        self, needs: int, rows: scan.Rows, offset: int, work: Work, subject: Subject, catalog: Catalog
    ) -> list[Alert]:
        """Do what the scan has stopped for."""
        missing = int(work.row["missing"][0])
        number = int(rows.keys[offset])
        if needs & scan.BEGINS:
            self.state = tables.with_case(self.state, number)
        view = self._view(number)
        pager = Pager(view, catalog, subject, self._boost, self.is_fixed, rows.values[offset])
        open_incidents = self.incidents.pop(number, [])
        sent = []
        if needs & scan.IS_AWAITED:
            view.key["is_awaited"] = False
            incidents.end_silence(view, open_incidents)
            sent = outages.send(self.outages, view)
        if needs & scan.ENDS:
            incidents.release(view, open_incidents)
        if needs & scan.IS_FOUND:
            incidents.find(view, missing, open_incidents)
        alerts = sent + outages.take_overs(incidents.close(view, open_incidents), self.outages)
        if needs & scan.IS_MISSING:
            alerts += incidents.miss(view, pager, missing, open_incidents)
        if needs & scan.BEGINS:
            incidents.begin_page(view, work.news, work.shares, float(work.row["limit"][0]))
            _gather_first(rows, offset, self.state, self.lines, work)
        if needs & scan.IS_DUE:
            alerts += self._raise_page(view, pager, open_incidents)
        if open_incidents:
            self.incidents[number] = open_incidents
        if needs & scan.FINDS_SILENCE:
            alerts += self._tell_of_silence(subject, catalog)
        return alerts

    def _tell_of_silence(self, subject: Subject, catalog: Catalog) -> list[Alert]:
        """A key that is half-way to its limit counts too, if it stopped when the worst one did."""
        names = subject.key_names or [""]
        scores = np.empty(len(self.state.keys.table))
        silence.write_scores(self.state, LIMIT / self._boost, scores)
        keys = self.state.keys.table
        apart = np.abs(keys["time"] - keys["time"][scores.argmax()])
        has_stopped = (scores > 1) | ((scores > 0.5) & (apart <= GLANCE_ROWS * keys["usual_gap"]))
        has_stopped &= scores.max() > 1
        alerts = {}
        for number in sorted(np.flatnonzero(has_stopped).tolist(), key=names.__getitem__):
            view = self._view(number)
            pager = Pager(view, catalog, subject, self._boost, self.is_fixed)
            alert = pager.about_silence(float(self.state.totals["time"][0]), max(scores[number], 1.0))
            incidents.fall_silent(view, alert, self.incidents.setdefault(number, []))
            if alert:
                alerts[number] = alert
        if len(alerts) < 2:
            return list(alerts.values())
        self.outages.append(outages.of_silence(alerts, names))
        return [self.outages[-1].page()]

    def _raise_page(self, view: KeyView, pager: Pager, open_incidents: list[Incident]) -> list[Alert]:
        inherited = [each for each in self.inherited if each.key == view.number]
        alerts = incidents.raise_page(view, pager, open_incidents)
        names = pager.subject.key_names
        for incident in open_incidents:
            alert = incident.alert
            if not alert or alert not in alerts:
                continue
            if any(each.covers(alert) for each in inherited):
                alerts.remove(alert)
                incident.alert = None
            elif names and outages.take_page(view, incident, self.outages, names):
                alerts.remove(alert)
        self.state = tables.with_spare_visit(self.state, view.number)
        memory.mark_paging(self.state, pager.catalog)
        return alerts

    def _hold_inherited(self, step: MonitorStep) -> None:
        """Begin each inherited alert's visit at its key's first row, so its cluster is not learned."""
        keys = self.state.keys.table
        for each in self.inherited:
            if each.cluster is not None and each.key in step.keys and not keys["n_rows"][each.key]:
                keys["row"][each.key] = each.last_row
                self.state = tables.with_case(self.state, each.key)
                incidents.hold(self._view(each.key), each.cluster)
                self.state = tables.with_spare_visit(self.state, each.key)

    def _follow_inherited(self, step: MonitorStep) -> list[Transition]:
        ends = [each.follow(step) for each in self.inherited]
        self.inherited = [each for each, end in zip(self.inherited, ends, strict=True) if not end]
        return [Transition(*end) for end in ends if end]

    def _rows_of(self, step: MonitorStep, catalog: Catalog) -> scan.Rows:
        """Enroll the step's keys and clusters, and return it as the scan takes it."""
        if not self.state.profiles.table["n_rows"].any():
            self.is_dated = bool(self.is_timed and _DATES[0] < step.times[0] < _DATES[1])
        states = np.array(step.labels, np.int64)
        for arrival in step.arrivals:  # The row that completes a cluster may still carry the label before.
            states[arrival.offset] = arrival.cluster
        labels = catalog.joined(states)
        self.state = tables.with_clusters(self.state, states)
        if catalog.notes:
            self.state = tables.with_clusters(self.state, labels)
        self.state = tables.with_keys(self.state, step.keys, len(step.subject.key_names or [None]))
        self._hold_inherited(step)
        seed_rows = np.zeros(len(labels), np.int64)
        clusters = self.state.clusters.table
        for arrival in step.arrivals:
            if not self.is_fleet:  # In a fleet, the ages count the rows of all keys.
                seed_rows[arrival.offset] = np.bitwise_or.reduce(1 << arrival.ages[arrival.ages < BLOCK_ROWS])
            if arrival.is_urgent:
                clusters["is_urgent"][clusters["id"] == arrival.cluster] = True
        memory.mark_paging(self.state, catalog)
        has_peers = step.peer_residuals is not None and len(self.state.resolutions) > 0
        return scan.Rows(
            np.ascontiguousarray(step.values, float),
            labels,
            states,
            seed_rows,
            np.ascontiguousarray(step.keys, np.int64),
            np.ascontiguousarray(step.numbers, np.int64),
            np.ascontiguousarray(step.times, float),
            self._clock(step.times),
            np.ascontiguousarray(step.peer_residuals if has_peers else np.zeros((0, 0))),
            np.ascontiguousarray(step.values if step.loads is None else step.values - step.loads, float),
            step.scores,
        )

    def _clock(self, times: Floats) -> Floats:
        """Return the local time of each row in seconds, or nothing if the times are no dates."""
        if not self.is_dated:
            return np.zeros(0)
        clock = times.clip(*_DATES)
        if not self.timezone:
            return clock
        moments = pa.array(clock.astype(np.int64)).cast(pa.timestamp("s", self.timezone))
        return pc.local_timestamp(moments).cast(pa.int64()).to_numpy().astype(float)


@rule_of(Monitor)
def _the_state_fits_the_monitor(monitor: Any, settings: Any) -> None:
    state = monitor.state
    if not state:
        require(not monitor.incidents and not monitor.outages, "an incident has no key")
        return
    n_lines = len(lines_for(len(state.resolutions), monitor.is_timed, monitor.is_fleet))
    for array in state.keys.means, state.profiles.bars, state.cases.claims:
        require(array.shape[-1] == n_lines, "a line is missing")
    n_slots = 2 * N_SLOTS if monitor.is_timed else 0
    require(state.profiles.n_days.shape[1] == n_slots, "the calendar is for other times")
    require(monitor.is_timed or not monitor.is_dated, "the calendar is for other times")
    keys = state.keys.table
    if monitor.is_fleet:
        require(len(state.profiles.table) > POOLED, "the pooled profile is missing")
    else:
        require((keys["profile"][keys["is_used"] > 0] != NONE).all(), "a key has no profile")
    for outage in monitor.outages:
        numbers = [*outage.members, *outage.open_alerts.values(), outage.sender or 0]
        require(outage.members and max(numbers) < len(keys), "an outage has an unknown key")
        require(
            outage.alert.key is not None and max(outage.lines, default=0) < n_lines, "an outage is astray"
        )
    for number, open_incidents in monitor.incidents.items():
        require(number < len(keys) and keys[number]["is_used"], "an incident has no key")
        for incident in open_incidents:
            require(max(incident.lines, default=0) < n_lines, "a line is out of range")
            if incident.missing is not None:
                require(incident.missing in state.clusters.table["id"], "a cluster is unknown")

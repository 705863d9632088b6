"""One key's incidents, at the rare rows where a page begins, is raised, or ends."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.monitor import causes
from driftnest.monitor.alert import Alert, ending
from driftnest.monitor.causes import Finding
from driftnest.monitor.constants import (
    BLOCK_ROWS,
    CALM_ROWS,
    GLANCE_ROWS,
    GLARING,
    LONGEST_PAUSE,
    ONSET_ROWS,
    RARE_SHARE,
    VISIT_ROWS,
    WAIT_ROWS,
    WORSE,
)
from driftnest.monitor.lines import LEVEL, N_ROW_LINES, RECENT, SHARE, STATE, STEP
from driftnest.monitor.pages import Pager
from driftnest.monitor.state import LAST_OUT, LAST_TIME, N_SPANS, NONE, PEAK, SIZE, SPAN, UNSURE
from driftnest.monitor.view import KeyView
from driftnest.storage.declare import saved
from driftnest.storage.kinds import integer
from driftnest.storage.values import Count, Label, Time
from driftnest.tracking.fleet.excursions import RUN_ROWS


@saved
@dataclass(eq=False)
class Incident:
    """It is over when its lines are back, its visits have ended, and its missing cluster has come."""

    alert: Alert | None  # None if it is muted or quiet.
    raised_row: Count
    last_row: Count  # The latest row that is known to be part of it.
    last_time: Time
    lines: list[Count] = field(default_factory=list)  # The lines that are still out.
    visits: list[Label] = field(default_factory=list)  # The clusters whose visits go on.
    missing: Count | None = None  # The cluster that has stopped coming.
    is_silence: bool = False  # If so, it lasts until its key sends again.
    # The rows that each cluster had before the incident.
    counts: dict[Label, Annotated[int, integer(-(2**62))]] = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        return not self.lines and not self.visits and self.missing is None and not self.is_silence

    def extend(self, row: int, time: float) -> None:
        if row > self.last_row:
            self.last_row = int(row)
            self.last_time = float(time)


def begin_page(view: KeyView, news: Floats, shares: Floats, limit: float) -> None:
    """Start to gather evidence. A page for a level waits, to tell a spike from a shift or a new state."""
    lead = int(news.argmax())
    reading = int(view.lines["reading"][lead])
    wait = 0
    if reading >= 0:
        lines = causes.lines_of(view, reading)
        kind = causes.explaining_kind(news, lines, limit)
        if kind == STEP and shares[0, lines[STEP]] >= min(limit, news[lines[STEP]]):
            kind = RECENT  # One large step is a jump.
        lead = lines[kind]
        wait = WAIT_ROWS if kind in (LEVEL, STATE, RECENT) else GLANCE_ROWS
    if lead == SHARE and view.latest.labels[-1] < 0:
        wait = WAIT_ROWS
    if news.max() > GLARING * limit:
        wait = min(wait, RUN_ROWS if view.is_fleet else VISIT_ROWS)  # A key's run soon has a cluster.
    case = view.case
    case["due"] = view.now.row + wait
    case["line"] = lead
    case["span"] = np.argmax(shares[:, lead] >= min(limit, shares[:, lead].max()))
    case["first_row"] = view.now.row
    case["n_rows"] = 0
    case["has_faulty_state"] = False
    case["score"] = 0.0
    case["back"] = limit / 2
    view.evidence[:] = 0.0
    view.evidence[SPAN] = N_SPANS - 1


def raise_page(view: KeyView, pager: Pager, incidents: list[Incident]) -> list[Alert]:
    """Turn the evidence into incidents, and return their alerts."""
    findings = causes.findings_of_readings(view)
    of_the_row = causes.findings_of_the_row(view)
    visitor = causes.visitor(view)
    now = view.now
    opened = [Incident(pager.about_the_row(each), now.row, *view.onset, [each.line]) for each in of_the_row]
    if visitor is None:
        is_news = bool(findings) and not _are_adopted(view, findings, incidents)
    else:
        is_news = bool(findings) or not _is_adopted(view, visitor, incidents)
    if is_news and not _is_a_return(view, findings, visitor):
        incident = Incident(pager.about_readings(findings, visitor), now.row, *view.onset)
        incident.lines = [each.line for each in findings]
        incident.visits = [] if visitor is None else [visitor]
        incident.counts = view.counts_before(view.onset.row)
        opened.append(incident)
    _claim(view, findings + of_the_row)
    if visitor is not None:
        hold(view, visitor)
    incidents += opened
    alerts = [each.alert for each in opened if each.alert]
    if alerts:
        _pause(view)
    view.case["due"] = NONE
    view.case["raised"] = now.row
    view.key["onset"] = NONE
    view.state.keys.means[view.number, :, SHARE] = 0.0
    return alerts


def release(view: KeyView, incidents: list[Incident], is_last: bool = False) -> None:
    """Take the lines that are back, and the visits that have ended, from their incidents."""
    claims = view.claims
    visits = view.visits
    has_ended = (visits["cluster"] != UNSURE) & (is_last | (view.now.row - visits["last_out"] >= CALM_ROWS))
    for incident in incidents:
        for line in [line for line in incident.lines if not claims["is_held"][line]]:
            incident.lines.remove(line)
            incident.extend(claims["last_out"][line], claims["last_time"][line])
        for cluster, row, _, time in visits[has_ended].tolist():
            if cluster in incident.visits:
                incident.visits.remove(cluster)
                incident.extend(row, time)
    visits["cluster"][has_ended] = UNSURE
    view.case["n_visits"] -= np.count_nonzero(has_ended)


def miss(view: KeyView, pager: Pager, slot: int, incidents: list[Incident]) -> list[Alert]:
    cluster = view.state.clusters.table[slot]
    cluster["is_missing"] = True
    alert = pager.about_absence(slot)
    incidents.append(Incident(alert, view.now.row, *view.now, missing=int(cluster["id"])))
    return [alert] if alert else []


def find(view: KeyView, slot: int, incidents: list[Incident]) -> None:
    cluster = view.state.clusters.table[slot]
    cluster["is_missing"] = False
    for incident in incidents:
        if incident.missing == cluster["id"]:
            incident.missing = None
            incident.extend(*view.now)


def fall_silent(view: KeyView, alert: Alert | None, incidents: list[Incident]) -> None:
    view.key["is_silent"] = True
    view.key["is_awaited"] = True
    incidents.append(Incident(alert, view.now.row, *view.now, is_silence=True))


def end_silence(view: KeyView, incidents: list[Incident]) -> None:
    view.key["is_silent"] = False
    for incident in incidents:
        if incident.is_silence:
            incident.is_silence = False
            incident.extend(*view.now)


def rename(incidents: list[Incident], cluster: int, first_row: int) -> None:
    """A new cluster takes the rows that formed it, so the incidents of those rows are about it."""
    for incident in incidents:
        alert = incident.alert
        if alert and alert.kind != "silence" and first_row - VISIT_ROWS <= alert.row:
            incident.alert = replace(alert, cluster=cluster)
            incident.counts = {}


def close(view: KeyView, incidents: list[Incident]) -> list[Alert]:
    """Remove the incidents that are over, and return the `over` of each one that had an alert."""
    ended = [each for each in incidents if each.is_over]
    incidents[:] = [each for each in incidents if not each.is_over]
    return [_over(view, each, each.alert) for each in ended if each.alert]


def _over(view: KeyView, incident: Incident, alert: Alert) -> Alert:
    """An incident may pass through several clusters. Its `over` names the most surprising one."""
    over = ending(alert, incident.last_row, incident.last_time, *view.now)
    if alert.kind == "silence":  # A key that has expired sent its last row before the page.
        return replace(over, raised_time=max(over.raised_time, alert.raised_time))
    if not incident.counts:
        return over
    after = view.counts_before(incident.last_row + 1)
    n_during = {
        cluster: count - incident.counts.get(cluster, 0) for cluster, count in after.items() if cluster >= 0
    }
    n_rows = max(over.n_rows or 0, 1)

    def surprise(cluster: int) -> float:
        return n_during[cluster] * math.log(n_during[cluster] / n_rows / view.usual_share(cluster))

    most = [cluster for cluster, count in n_during.items() if 2 * count > n_rows]
    marked = [
        cluster
        for cluster, count in n_during.items()
        if count >= GLANCE_ROWS and surprise(cluster) > n_during[cluster]
    ]
    if alert.cluster in most + marked and (alert.cause == "state" or not most):
        return over
    return replace(over, cluster=max(most or marked, key=surprise, default=alert.cluster))


def _claim(view: KeyView, findings: list[Finding]) -> None:
    """Claim each line that was out, of the readings that moved. All of a reading's claims have one size."""
    evidence = view.evidence
    claims = view.claims
    owned = [each.line for each in findings]
    has_moved = np.isin(view.lines["reading"], causes.readings_that_moved(view))
    is_claimed = has_moved & (evidence[PEAK] > view.case["back"])
    is_claimed[owned] = True
    sizes = evidence[SIZE].copy()
    if view.n_readings:
        by_kind = sizes[N_ROW_LINES:].reshape(-1, view.n_readings)
        by_kind[:] = by_kind.max(axis=0)
    is_fresh = is_claimed & (claims["is_held"] == 0)
    claims["is_owned"][is_fresh] = False
    claims["state"][is_fresh] = NONE
    claims["span"][is_fresh] = evidence[SPAN, is_fresh]
    claims["is_held"][is_claimed] = True
    claims["start"][is_claimed] = view.now.row
    claims["size"][is_claimed] = sizes[is_claimed]
    claims["last_out"][is_claimed] = evidence[LAST_OUT, is_claimed]
    claims["last_time"][is_claimed] = evidence[LAST_TIME, is_claimed]
    claims["is_owned"][owned] = True
    state = int(view.key["state"])
    for line in owned:
        is_wear = view.lines["kind"][line] == STATE and evidence[SPAN, line] > causes.SHORT_SPAN
        if is_wear and state != NONE and view.usual_share(state) > RARE_SHARE:
            claims["state"][line] = state  # Wear is not over while the machine rests.
    view.case["n_claims"] = np.count_nonzero(claims["is_held"])


def hold(view: KeyView, cluster: int) -> None:
    """Begin a visit, and remember the cluster. A case always has a free slot for a visit."""
    view.visits[np.argmax(view.visits["cluster"] == UNSURE)] = cluster, view.now.row, False, view.now.time
    view.case["n_visits"] += 1
    entry = view.cluster(cluster)
    entry["was_in_incident"] = cluster >= 0
    entry["is_urgent"] = False


def _is_a_return(view: KeyView, findings: list[Finding], visitor: int | None) -> bool:
    """Tell whether the change is only the rows' return to normal at the end of an incident."""
    if findings and visitor is None:  # The readings have jumped out of a cluster that an incident holds.
        are_jumps = all(
            view.lines["kind"][each.line] in (RECENT, STEP) and each.cause == "shift" for each in findings
        )
        last_rows = view.visits["last_out"][view.visits["cluster"] != UNSURE] if are_jumps else np.zeros(0)
    elif not findings and visitor is not None and not view.cluster(visitor)["pages_at"]:
        # A cluster has come as claimed readings came back.
        was_claimed = (view.claims["is_held"] > 0) | (view.claims["is_owned"] > 0)
        last_rows = view.claims["last_out"][was_claimed & (view.lines["kind"] == LEVEL)]
        last_rows = last_rows[last_rows < view.now.row - VISIT_ROWS]
    else:
        return False
    return bool(((last_rows >= view.onset.row - CALM_ROWS - VISIT_ROWS) & (last_rows < view.now.row)).any())


def _is_adopted(view: KeyView, cluster: int, incidents: list[Incident]) -> bool:
    """Give a cluster to the incident whose rows have just formed it, and tell whether there is one."""
    if view.cluster(cluster)["pages_at"]:
        return False
    for incident in reversed(incidents):
        has_readings = any(line >= N_ROW_LINES for line in incident.lines)
        is_young = view.onset.row - incident.raised_row < ONSET_ROWS
        was_named_by_it = (
            incident.alert is not None
            and incident.alert.cluster == cluster
            and bool(incident.visits or has_readings)
        )
        if was_named_by_it or (is_young and (has_readings or -1 in incident.visits)):
            incident.visits.append(cluster)
            if incident.alert and cluster >= 0:
                incident.alert = replace(incident.alert, cluster=cluster)
            return True
    return False


def _are_adopted(view: KeyView, findings: list[Finding], incidents: list[Incident]) -> bool:
    """Give readings to the incident that has just paged for their cluster, before any of them was out."""
    if view.case["score"] > WORSE * view.case["last_score"]:
        return False
    for incident in incidents:
        is_young = view.onset.row - incident.raised_row < ONSET_ROWS
        if incident.alert and is_young and not incident.lines and view.latest.labels[-1] in incident.visits:
            incident.lines = [each.line for each in findings]
            return True
    return False


def _pause(view: KeyView) -> None:
    """Make the next page wait, unless it is much worse. In a storm, each one waits twice as long."""
    case = view.case
    is_storm = view.now.row < case["rest"] + case["pause"]
    case["pause"] = min(2 * case["pause"], LONGEST_PAUSE) if is_storm else BLOCK_ROWS
    case["rest"] = view.now.row + case["pause"]
    case["last_score"] = max(case["score"], case["last_score"]) if is_storm else case["score"]

"""Make one page of the incidents that many keys of a fleet have at once.

Each key keeps its own incident. An outage stands between those and the user: it holds the first page until
the other keys have had a row, sends the worst one with all their names, and is over when the last is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from driftnest.monitor import companions
from driftnest.monitor.alert import Alert, alert_id, score_of
from driftnest.monitor.constants import CLEARLY_WORSE, MANY_KEYS, WAIT_ROWS, WORSE
from driftnest.monitor.incidents import Incident
from driftnest.monitor.state import PEAK, SIZE, SPAN
from driftnest.monitor.view import KeyView
from driftnest.storage.declare import saved
from driftnest.storage.values import Amount, Count, Label, Time

_N_SAMPLED = 31  # The keys whose median is the size of a large outage.


@saved
class Member(NamedTuple):
    name: str
    has_joined: bool  # False while the key is only listed, and has raised no page of its own.


@saved
@dataclass(eq=False)
class Outage:
    alert: Alert  # Of the worst key so far, until it is sent.
    sender: Count | None  # The key whose next row sends it, or None once it has been sent.
    members: dict[Count, Member]  # By the key's number.
    open_alerts: dict[str, Count]  # The id and the key of each incident that is not over.
    lines: list[Count] = field(default_factory=list)  # The lines that were out on its first key.
    cluster: Label = -1  # Set if it is about a cluster alone.
    size: Amount = 0.0  # The median of its keys, in the units of its first line.
    # The last time at which a key may join with a sudden move. Each one that joins postpones it.
    closes: Time = 0.0
    follows: str | None = None  # The page of another outage, if this one holds the worse keys of that.

    def has_joined(self, number: int) -> bool:
        return number in self.members and self.members[number].has_joined

    def page(self) -> Alert:
        self.sender = None
        self.alert = replace(self.alert, keys=self._names())
        return self.alert

    def over(self, last: Alert) -> Alert:
        """``last`` is the `over` of the last key that came back."""
        page = self.alert
        return replace(
            page,
            id=alert_id("over", page.id),
            kind="over",
            ends=page.id,
            cluster=last.cluster if page.cluster < 0 else page.cluster,
            raised_row=max(page.raised_row, page.row + last.raised_row - last.row),
            raised_time=last.raised_time,
            duration=max(last.time + (last.duration or 0.0) - page.time, 0.0),
            n_rows=last.n_rows,
            keys=self._names(),
        )

    def drop_members(self, numbers: list[int]) -> None:
        """These keys have expired, and their numbers may go to others. Their names stay in the alert."""
        if any(number in self.members for number in numbers):
            self.alert = replace(self.alert, keys=self._names())
        for number in numbers:
            self.members.pop(number, None)

    def _names(self) -> tuple[str, ...]:
        """The worst comes first. Numbers depend on which keys have expired, so they decide no order."""
        assert self.alert.key is not None
        names = {member.name for member in self.members.values()}.union(self.alert.keys)
        if self.follows and len(names) == 1:
            return ()
        return self.alert.key, *sorted(names - {self.alert.key})


def take_page(view: KeyView, incident: Incident, outages: list[Outage], names: Sequence[str]) -> bool:
    """Let an incident's page join an outage, or begin one. Tell whether it has."""
    alert = incident.alert
    assert alert
    has_worsened = any(
        view.number in outage.open_alerts.values() for outage in outages if outage.has_joined(view.number)
    )
    for outage in outages:
        if _is_in_time(outage, view, incident, has_worsened) and _is_alike(outage, view, incident):
            outage.members[view.number] = Member(names[view.number], has_joined=True)
            outage.open_alerts[alert.id] = view.number
            outage.closes = view.now.time + WAIT_ROWS * view.pace
            if outage.sender is not None:
                outage.alert = _worse_of(outage.alert, alert)
            elif not has_worsened and _is_clearly_worse(outage, view, incident):
                _page_again(outage, view, alert, outages)
            return True
    outage = Outage(alert, view.number, {}, {alert.id: view.number})
    if incident.lines:
        line = incident.lines[0]
        others, sizes = companions.on_a_line(view, line, alert.time, has_worsened)
        outage.size = float(np.median(sizes)) if len(others) else 0.0
        if view.evidence[SIZE, line] > WORSE * outage.size:
            return False
        others = others[sizes <= WORSE * np.median(np.append(sizes, view.evidence[SIZE, line]))]
        outage.lines = np.flatnonzero(view.evidence[PEAK] > view.case["back"]).tolist()
    else:
        others = companions.in_a_cluster(view, alert.cluster)
        outage.cluster = alert.cluster
    if not len(others):
        return False
    outage.closes = view.now.time + WAIT_ROWS * view.pace
    for number in sorted([view.number, *others.tolist()], key=names.__getitem__):
        outage.members[number] = Member(names[number], has_joined=number == view.number)
    outages.append(outage)
    view.key["is_awaited"] = True
    return True


def of_silence(alerts: dict[int, Alert], names: Sequence[str]) -> Outage:
    """Return the outage of keys that have stopped together."""
    worst = max(alerts.values(), key=lambda alert: (alert.severity, alert.key))
    members = {number: Member(names[number], has_joined=True) for number in alerts}
    return Outage(worst, None, members, {alert.id: number for number, alert in alerts.items()})


def send(outages: list[Outage], view: KeyView) -> list[Alert]:
    """Return the pages that have waited for this key's next row."""
    due = [outage for outage in outages if outage.sender == view.number]
    for outage in due:
        if outage.open_alerts.get(outage.alert.id) == view.number:  # The page counts this key's rows.
            outage.alert = replace(outage.alert, raised_row=view.now.row, raised_time=view.now.time)
    return [outage.page() for outage in due]


def take_overs(alerts: list[Alert], outages: list[Outage]) -> list[Alert]:
    """Return the alerts, with only the last `over` of each outage."""
    kept = []
    for alert in alerts:
        holders = [each for each in outages if alert.ends in each.open_alerts]
        if not holders or not alert.ends:
            kept.append(alert)
            continue
        for outage in reversed(holders):
            del outage.open_alerts[alert.ends]
            if outage.open_alerts:
                continue
            if outage.sender is not None:
                kept.append(outage.page())
            kept.append(outage.over(alert))
            outages.remove(outage)
    return kept


def renumbered(outages: list[Outage], new_numbers: dict[int, int]) -> list[Outage]:
    """Return copies with only these keys. One that none of them keeps open is left out."""
    copies = []
    for outage in outages:
        members = {new_numbers[key]: each for key, each in outage.members.items() if key in new_numbers}
        open_alerts = {id_: new_numbers[key] for id_, key in outage.open_alerts.items() if key in new_numbers}
        sender = None if outage.sender is None else new_numbers.get(outage.sender)
        if open_alerts:
            copies.append(replace(outage, sender=sender, members=members, open_alerts=open_alerts))
    return copies


def _is_clearly_worse(outage: Outage, view: KeyView, incident: Incident) -> bool:
    """Keys' bars differ, so the reading must be further out too. A ramp has its own second page."""
    assert incident.alert
    if incident.lines:
        evidence = view.evidence[:, incident.lines[0]]
        if evidence[SPAN] > 0 or evidence[SIZE] <= CLEARLY_WORSE * outage.size:
            return False
    return score_of(incident.alert.severity) > CLEARLY_WORSE * score_of(outage.alert.severity)


def _page_again(first: Outage, view: KeyView, alert: Alert, outages: list[Outage]) -> None:
    """The keys that are clearly worse than an outage's page share a second one. They stay in the first."""
    second = next((each for each in outages if each.follows == first.alert.id), None)
    if not second:
        second = Outage(alert, view.number, {}, {}, follows=first.alert.id)
        outages.append(second)
        view.key["is_awaited"] = True
    second.members[view.number] = first.members[view.number]
    second.open_alerts[alert.id] = view.number
    if second.sender is not None:
        second.alert = _worse_of(second.alert, alert)


def _worse_of(first: Alert, later: Alert) -> Alert:
    """A cluster that is new on one key of an outage is not `back` on the next."""
    worse = later if later.severity > first.severity else first
    is_new = first.cluster == later.cluster and "new" in (first.kind, later.kind)
    return replace(worse, kind="new") if is_new else worse


def _is_in_time(outage: Outage, view: KeyView, incident: Incident, has_worsened: bool) -> bool:
    """A key joins once. A sudden move must come soon after the others. For a slow one, it must be listed."""
    if outage.follows or outage.has_joined(view.number):
        return False
    is_listed = view.number in outage.members
    is_sudden = not incident.lines or view.evidence[SPAN, incident.lines[0]] == 0
    if not is_sudden or (has_worsened and is_listed):
        return is_listed
    return view.now.time <= outage.closes and (is_listed or len(outage.members) >= MANY_KEYS)


def _is_alike(outage: Outage, view: KeyView, incident: Incident) -> bool:
    """A key that has something else, or has it much worse than the others, is told by itself."""
    assert incident.alert
    if not incident.lines or not outage.lines:
        return incident.alert.cluster >= 0 and incident.alert.cluster in (
            outage.cluster,
            outage.alert.cluster,
        )
    readings = view.lines["reading"]
    known = {int(readings[line]) for line in outage.lines} - {-1}
    for rank, line in enumerate(incident.lines):
        is_known = line in outage.lines or readings[line] in known
        if not is_known and (rank == 0 or view.evidence[PEAK, line] > WORSE * view.limit):
            return False
    line = incident.lines[0]
    sample = np.array(list(islice(outage.members, _N_SAMPLED)))
    distances, _ = companions.distances_of(view.state, sample, int(view.evidence[SPAN, line]), line)
    return bool(view.evidence[SIZE, line] <= WORSE * max(outage.size, np.median(np.abs(distances))))

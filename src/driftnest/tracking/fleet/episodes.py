"""Find each key's episodes in a fleet's labels. What is usual is learned from all keys together.

A key has one cumulative sum (CUSUM), for the unusual cluster that its latest rows gather in.
"""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, record_type
from driftnest.kernels.jit import count, inline, kernel

# `home` is the cluster of most of a key's calm rows, by a running vote. `n_out` counts the rows of its
# run outside all clusters, and `was_apart` tells whether that run began in an excursion.
KEY = record_type(
    "n_rows n_read n_taught n_away n_out was_apart last_row home votes n_at_home",
    "first_time last_time habit",
)
TALLY = record_type("cluster n_open n_told is_named is_urgent", "usual habit")
PROGRESS = record_type("n_rows n_steps n_settled is_warm next_sweep", "n_calm pace n_spikes")
# A key has three, and a copy of one reports that it opens or closes. Rows count within the key.
# `told` is the cluster that it opened with, and `cluster` the one that it has passed on to.
EPISODE = record_type(
    "key cause phase cluster told home is_back is_quiet start end n_rows raised place feature",
    "start_time end_time evidence share value usual size",
)
# What each row tells the detectors.
STANDING = record_type("own_row standing age")
CANDIDATE, STATE, INCIDENT = range(3)
IDLE, PENDING, OPEN = range(3)
CALM, UNUSUAL, IN_EPISODE, WARMING = range(4)
OF_STATE, OF_SPIKE, OF_SHIFT, OF_STUCK = range(4)
USUAL_SHARE = 0.03  # Of the fleet's rows outside episodes.
MOST_OPEN = 100  # For one cluster. A fault of the whole fleet pages for no more keys.
_UNSURE, _CONTINUED = -2, -3
_NEEDED, _LEAK, _SURGE, _ENDING, _REST = 14.0, 0.1, 3.0, 12.0, 130
_WARM_ROWS, _WARM_KEY_ROWS, _MOST_WARM_ROWS = 200, 20, 20_000
_HABIT, _HABIT_FADE, _FLEET_HABIT = 3.75, 0.5 ** (1 / 600), 2.0  # Episodes for each key that are no news.
_PAUSE_ROWS = 2  # A small fault has rows that look healthy.
_SPIKE_FADE = 0.5 ** (1 / 10_000)
_BRIEF, _MOST_VOTES, _NEW_ROWS = 3.0, 500, 3
_LONGEST_WAIT, _CALM_ROWS, _LARGE = 100, 12, 3.0


@kernel
def follow_labels(
    labels: Ints,
    times: Floats,
    numbers: Ints,
    places: Ints,
    urgencies: Ints,
    keys: Records,
    slots: Records,
    tallies: Records,
    progress: Records,
    sensitivity: float,
    standings: Records,
    turns: Records,
) -> int:
    """``places`` gives each row's tally. Write the episodes that open or close, and return their number."""
    state, n_turns = progress[0], count(0)
    for row in range(len(labels)):
        key, tally, label = keys[numbers[row]], tallies[places[row]], labels[row]
        candidate, episode, out = slots[numbers[row], CANDIDATE], slots[numbers[row], STATE], standings[row]
        out.own_row, out.standing, out.age = key.n_rows, CALM if state.is_warm else WARMING, -1
        _arrive(key, state, times[row])
        if label == _CONTINUED:
            continue
        tally.is_urgent |= urgencies[row] > 1
        share = tally.usual / max(state.n_calm, 1.0)
        is_rare = label < 0 or share < USUAL_SHARE or (label == candidate.cluster and candidate.evidence > 0)
        is_urgent = urgencies[row] > 1 - state.is_warm
        is_unusual = is_urgent or (state.is_warm > 0 and label > _UNSURE and is_rare)
        is_own = episode.phase == OPEN and (label == episode.cluster or label == -1)
        candidate.evidence = max(candidate.evidence - _LEAK - _SURGE * candidate.share, 0.0)
        if is_unusual and not is_own and _gather(candidate, label, share, out.own_row, times[row]):
            # A known fault needs no more than one row if the key is new, or if a line speaks of failure.
            is_known = label >= 0 and tally.habit < 2 * _HABIT and (tally.n_told > 0 or tally.is_named > 0)
            is_plain = is_urgent or (is_known and (tally.is_urgent > 0 or out.own_row < _NEW_ROWS))
            if is_plain or candidate.evidence >= _NEEDED / np.sqrt(sensitivity) * (1 + 2 * (label < 0)):
                candidate.key, candidate.place, candidate.raised = numbers[row], row, out.own_row
                n_turns = _open(slots[numbers[row]], key, tallies, tally, state, turns, n_turns)
        if episode.phase == OPEN and _is_over(episode, is_unusual, out.own_row, times[row]):
            episode.place, episode.raised = row, out.own_row
            n_turns = _close(slots[numbers[row]], tallies, turns, n_turns)
        is_away = is_unusual and episode.phase == OPEN
        key.n_away += is_away
        if not is_unusual or (episode.is_quiet == 1 if is_away else candidate.evidence <= _BRIEF):
            tally.usual, state.n_calm = tally.usual + (label > _UNSURE), state.n_calm + 1
        if is_unusual:
            out.standing = IN_EPISODE if is_away else UNUSUAL
        elif label >= 0:
            out.age = _vote(key, label)
    return n_turns


@kernel
def follow_findings(
    findings: Records,
    labels: Ints,
    times: Floats,
    numbers: Ints,
    standings: Records,
    slots: Records,
    progress: Records,
    caution: float,
    turns: Records,
    n_turns: int,
) -> int:
    """Add the spikes, shifts and stuck readings. A spike waits while it may be the start of a state."""
    state = progress[0]
    for row in range(len(labels)):
        state.n_spikes *= _SPIKE_FADE
        incident = slots[numbers[row], INCIDENT]
        now = standings[row].own_row
        standing = standings[row].standing
        if standing == IN_EPISODE and incident.cause == OF_SPIKE:
            incident.phase = IDLE
        for cause in range(OF_SPIKE, OF_STUCK + 1 if standing < IN_EPISODE else 0):
            found = findings[cause - 1, row]
            # Recent spikes raise the bar, as in one stream. But a key hides no glaring spike of another.
            is_rare = found.rarity > 1 + caution * state.n_spikes * (cause == OF_SPIKE)
            is_rare |= cause == OF_SPIKE and found.rarity > 0.5 and found.size > _LARGE
            if is_rare and (incident.phase == IDLE or (incident.phase == PENDING and cause != OF_SPIKE)):
                incident.key = numbers[row]
                incident.cause = cause
                incident.phase = PENDING
                incident.cluster = labels[row]
                incident.start = now
                incident.start_time = found.since
                incident.end = now
                incident.end_time = times[row]
                incident.feature = found.feature
                incident.value = found.value
                incident.usual = found.usual
                incident.size = found.size
        if incident.phase == IDLE:
            continue
        goes_on = findings[incident.cause - 1, row].level > 1
        goes_on |= incident.cause == OF_SPIKE and incident.phase == PENDING and standing == UNUSUAL
        if goes_on:
            incident.end, incident.end_time = now, times[row]
        may_wait = incident.cause == OF_SPIKE and now >= _NEW_ROWS and now - incident.start < _LONGEST_WAIT
        is_pause = now - incident.end <= _PAUSE_ROWS * (incident.end > incident.start)
        opens = incident.phase == PENDING and not (may_wait and is_pause)
        if opens or (now - incident.end >= _CALM_ROWS and incident.phase == OPEN):
            incident.phase, incident.place, incident.raised = OPEN if opens else IDLE, row, now
            state.n_spikes += opens and incident.cause == OF_SPIKE
            if opens:  # The weight of earlier ones fades with the key's rows since the last.
                incident.evidence = 1 + incident.evidence * _HABIT_FADE ** (now - incident.n_rows)
                incident.n_rows, incident.is_quiet = now, incident.evidence >= _HABIT
            turns[n_turns] = slots[numbers[row], INCIDENT]
            n_turns += 1
    return n_turns


@inline
def _arrive(key: Records, state: Records, time: float) -> None:
    """The mean gap between a key's rows is the number of keys that are active."""
    if key.n_rows:
        state.pace += (state.n_rows - key.last_row - state.pace) / (
            min(state.n_rows, 1000) if state.pace else 1
        )
    else:
        key.first_time, key.home = time, -1
    key.n_rows = key.n_rows + 1
    key.last_row = state.n_rows
    key.last_time = time
    key.habit = key.habit * _HABIT_FADE
    state.n_rows += 1
    state.is_warm |= state.n_rows >= (_WARM_ROWS if key.n_rows >= _WARM_KEY_ROWS else _MOST_WARM_ROWS)


@inline
def _gather(candidate: Records, label: int, share: float, now: int, time: float) -> bool:
    """Rows with no label count for whichever cluster they turn out to found."""
    if candidate.evidence < 1 and (candidate.evidence <= 0 or label != candidate.cluster):
        candidate.evidence, candidate.n_rows, candidate.start, candidate.start_time = 0.0, 0, now, time
        candidate.cluster, candidate.share = label, share
    elif label >= 0 and label != candidate.cluster:
        if candidate.cluster >= 0:
            candidate.evidence = max(candidate.evidence - 0.5, 0.0)
            return False
        candidate.cluster, candidate.share = label, share
    candidate.evidence = candidate.evidence + 1
    candidate.n_rows = candidate.n_rows + 1
    candidate.end = now
    candidate.end_time = time
    return label == candidate.cluster


@inline
def _open(
    own: Records, key: Records, tallies: Records, tally: Records, state: Records, turns: Records, n_turns: int
) -> int:
    """A fault often passes through a state or two as it begins, and those are one episode."""
    candidate, episode = own[CANDIDATE], own[STATE]
    candidate.evidence, candidate.is_back = 0.0, tally.cluster >= 0 and tally.n_told > 0
    tally.n_told, tally.habit = tally.n_told + 1, tally.habit + 1
    is_young = candidate.raised - episode.raised < _REST and not tally.is_named
    goes_on = episode.cluster < 0 or tally.cluster == episode.told or (is_young and not tally.is_urgent)
    if episode.phase == OPEN and goes_on:
        _release(tallies, episode.cluster)
        episode.cluster, tally.n_open = tally.cluster, tally.n_open + 1
        return n_turns
    if episode.phase == OPEN:
        episode.place, episode.raised = candidate.place, candidate.raised
        n_turns = _close(own, tallies, turns, n_turns)
    key.habit, tally.n_open = key.habit + 1, tally.n_open + 1
    is_habit = tally.habit > _FLEET_HABIT * max(state.pace, _HABIT) and not tally.is_named
    candidate.is_quiet = 1 if is_habit else 2 * (key.habit >= _HABIT or tally.n_open > MOST_OPEN)
    own[STATE] = own[CANDIDATE]
    episode.home, episode.told, episode.phase = key.home, tally.cluster, OPEN
    turns[n_turns] = own[STATE]
    return n_turns + 1


@inline
def _is_over(episode: Records, is_unusual: bool, now: int, time: float) -> bool:
    """A second CUSUM counts the unusual rows that an episode lacks."""
    episode.n_rows += is_unusual
    rate = max(episode.n_rows / max(episode.end - episode.start + 1, 20) / 3, _LEAK + 2 * episode.share)
    episode.evidence = max(episode.evidence + min(rate, 0.9) - is_unusual, 0.0)
    if is_unusual and not episode.evidence:
        episode.end, episode.end_time = now, time
    return episode.evidence > _ENDING


@inline
def _close(own: Records, tallies: Records, turns: Records, n_turns: int) -> int:
    _release(tallies, own[STATE].cluster)
    own[STATE].phase = IDLE
    turns[n_turns] = own[STATE]
    return n_turns + 1


@inline
def _release(tallies: Records, cluster: int) -> None:
    for tally in tallies:
        tally.n_open -= tally.cluster == cluster and tally.n_open > 0


@inline
def _vote(key: Records, label: int) -> int:
    """Return how many rows the key has had at its home, or -1 if this one is elsewhere."""
    if label != key.home and not key.votes:
        key.home, key.n_at_home = label, 0
    if label != key.home:
        key.votes -= 1
        return -1
    key.votes, key.n_at_home = min(key.votes + 1, _MOST_VOTES), key.n_at_home + 1
    return key.n_at_home - 1

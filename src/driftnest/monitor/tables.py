"""Make room in a monitor's tables for keys, clusters and cases, and give it up again."""

import numpy as np

from driftnest.kernels.arrays import Ints
from driftnest.monitor.constants import MOST_PROFILE_BYTES, YOUNG_ROWS
from driftnest.monitor.state import NONE, POOLED, UNSURE, VISIT, Keys, State, clear, entry_bytes, grown, taken


def with_keys(state: State, numbers: Ints, n_keys: int) -> State:
    """Give each new key a profile, while there is room. The rest share the pooled one."""
    keys = _with_room_for(state.keys, n_keys)
    is_new = keys.table["is_used"][numbers] == 0
    if not is_new.any():
        return state._replace(keys=keys)
    new = np.array(list(dict.fromkeys(numbers[is_new].tolist())))
    most = max(MOST_PROFILE_BYTES // entry_bytes(state.profiles), 2)
    n_used = int(state.profiles.table["is_used"].sum())
    profiles = grown(state.profiles, min(n_used + len(new), most))
    free = np.flatnonzero(profiles.table["is_used"][:most] == 0)[: len(new)]
    profiles.table["is_used"][free] = True
    keys.table["is_used"][new] = True
    for name in "profile", "case", "state", "onset":
        keys.table[name][new] = NONE
    keys.table["profile"][new[: len(free)]] = free
    keys.labels[new] = UNSURE
    return state._replace(keys=keys, profiles=profiles)


def _with_room_for(keys: Keys, n_keys: int) -> Keys:
    """Grow the arrays in place if they allow it, since a copy would double a large fleet's memory.

    No view of them outlives a step.
    """
    if n_keys <= len(keys.table) or not all(array.flags.owndata for array in keys):
        return grown(keys, n_keys)
    room = max(n_keys, len(keys.table) * 9 // 8)
    for array in keys:
        array.resize((room, *array.shape[1:]), refcheck=False)
    return keys


def drop_keys(state: State, numbers: Ints) -> None:
    """Forget all about these keys, so that their numbers can be used again."""
    dropped = state.keys.table[numbers]
    dropped = dropped[dropped["is_used"] > 0]
    clear(state.profiles, dropped["profile"][dropped["profile"] != NONE])
    clear(state.cases, dropped["case"][dropped["case"] != NONE])
    clear(state.keys, numbers)


def only_keys(state: State, numbers: Ints) -> State:
    """Return a copy of a fleet's state with only these keys, numbered in this order."""
    keys = taken(grown(state.keys, int(numbers.max(initial=-1)) + 1), numbers)
    table = keys.table
    has_profile = (table["is_used"] > 0) & (table["profile"] != NONE)
    has_case = (table["is_used"] > 0) & (table["case"] != NONE)
    profiles = taken(state.profiles, np.append(POOLED, table["profile"][has_profile]))
    cases = taken(state.cases, table["case"][has_case])
    table["profile"][has_profile] = 1 + np.arange(np.count_nonzero(has_profile))
    table["case"][has_case] = np.arange(np.count_nonzero(has_case))
    clusters = taken(state.clusters, np.arange(len(state.clusters.table)))
    return State(keys, profiles, clusters, cases, state.totals.copy(), state.resolutions.copy())


def with_clusters(state: State, labels: Ints) -> State:
    known = state.clusters.table["id"].tolist()
    new = sorted(label for label in set(labels.tolist()).difference(known) if label > UNSURE)
    if not new:
        return state
    n_clusters = len(known) + len(new)
    clusters = taken(grown(state.clusters, n_clusters), slice(n_clusters))
    clusters.table["id"][len(known) :] = new
    return state._replace(clusters=taken(clusters, clusters.table["id"].argsort()))


def with_case(state: State, number: int) -> State:
    key = state.keys.table[number]
    if key["case"] != NONE:
        return state
    cases = grown(state.cases, int(state.cases.table["is_used"].sum()) + 1)
    slot = int(cases.table["is_used"].argmin())
    clear(cases, slot)
    cases.table["is_used"][slot] = True
    cases.table["began_young"][slot] = key["n_rows"] <= YOUNG_ROWS
    cases.table["due"][slot] = NONE
    cases.visits["cluster"][slot] = UNSURE
    key["case"] = slot
    return state._replace(cases=cases)


def with_spare_visit(state: State, number: int) -> State:
    cases = state.cases
    if cases.table["n_visits"][state.keys.table["case"][number]] < cases.visits.shape[1]:
        return state
    spare = np.zeros((len(cases.table), 1), VISIT.dtype)
    spare["cluster"] = UNSURE
    return state._replace(cases=cases._replace(visits=np.hstack([cases.visits, spare])))

"""Algorithm 3: one ant for each cluster carries micro-clusters to the most similar cluster."""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.acsc.micro import Micro, radius
from driftnest.algorithms.acsc.similarity import Similarity, most_similar, update_similarity
from driftnest.kernels.arrays import Ints
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.random import RandomState, below, uniform
from driftnest.kernels.scan import squared_distance

# A successful move wakes ants, so two ants could trade one micro-cluster forever.
MAX_MOVES_PER_MICRO_CLUSTER = 8


class AntRules(NamedTuple):
    epsilon: float
    n_samples: int
    sleep_max: int
    literal: bool  # Count micro-clusters and measure between centers, as equations 4 and 8 are printed.
    deterministic: bool
    threshold: float


class Nests(NamedTuple):
    """Each cluster's micro-clusters, as a block of `members` that moves when it fills."""

    starts: Ints
    sizes: Ints
    capacities: Ints
    members: Ints
    failures: Ints  # The sleep counter of the cluster's ant.
    awake: Ints  # A circular queue.


def new_nests(n_points: int) -> Nests:
    starts, sizes, capacities, failures, awake = np.empty((5, n_points), np.int64)
    # Blocks double, so together they never take more than four positions for each arrival.
    members = np.empty(4 * (1 + MAX_MOVES_PER_MICRO_CLUSTER) * n_points, np.int64)
    return Nests(starts, sizes, capacities, members, failures, awake)


@routine
def sort_clusters(
    micro: Micro,
    n_ants: int,
    hosts: Ints,
    similarity: Similarity,
    nests: Nests,
    rules: AntRules,
    random: RandomState,
) -> int:
    """Update ``micro.cluster`` until every ant sleeps. Return the number of distances computed."""
    used = count(0)
    front = count(0)
    n_distances = count(0)
    for cluster in range(n_ants):
        nests.starts[cluster] = used
        nests.awake[cluster] = cluster
        nests.failures[cluster] = 0
        member = micro.heads[cluster]
        while member >= 0:
            nests.members[used] = member
            used += 1
            member = micro.following[member]
        nests.capacities[cluster] = used - nests.starts[cluster]
        nests.sizes[cluster] = nests.capacities[cluster]
    n_awake = n_ants if rules.sleep_max > 0 else 0
    moves_left = MAX_MOVES_PER_MICRO_CLUSTER * used
    while n_awake > 0 and moves_left > 0:
        home = nests.awake[front]
        front = (front + 1) % n_ants
        n_awake = n_awake - 1
        position = nests.starts[home] + below(random, nests.sizes[home])
        target, cost = _pick_and_drop(
            micro, hosts, similarity, nests, rules, home, nests.members[position], random
        )
        n_distances += cost
        if target < 0:
            nests.failures[home] += 1
        else:
            used = _move(micro, nests, position, home, target, used)
            moves_left -= 1
            if nests.sizes[home] == 0:
                similarity.heirs[home] = target
            if nests.failures[target] >= rules.sleep_max:
                nests.awake[(front + n_awake) % n_ants] = target
                n_awake += 1
            nests.failures[home] = 0
            nests.failures[target] = 0
        if nests.sizes[home] > 0 and nests.failures[home] < rules.sleep_max:
            nests.awake[(front + n_awake) % n_ants] = home
            n_awake += 1
    return n_distances


@inline
def _pick_and_drop(
    micro: Micro,
    hosts: Ints,
    similarity: Similarity,
    nests: Nests,
    rules: AntRules,
    home: int,
    carried: int,
    random: RandomState,
) -> tuple[int, int]:
    """Return the cluster that takes the micro-cluster, or -1, and the distances computed."""
    at_home, cost = count_reachable(micro, nests, rules, home, carried, random)
    if rules.deterministic:  # Equation 16.
        picked = at_home < rules.threshold * rules.n_samples
    else:
        picked = uniform(random) < pick_probability(at_home, rules.n_samples)
    if not picked:
        return -1, cost
    target, position, search_cost = most_similar(similarity, hosts, home)
    if target < 0:
        return -1, cost + search_cost
    there, drop_cost = count_reachable(micro, nests, rules, target, carried, random)
    if rules.deterministic:
        dropped = there > at_home
    else:
        dropped = uniform(random) >= pick_probability(there, rules.n_samples)
    update_similarity(similarity, home, position, micro, carried)
    return (target if dropped else -1), cost + search_cost + drop_cost + 1


@inline
def pick_probability(reachable: int, n_samples: int) -> float:
    """Equation 8. A drop succeeds with the opposite probability."""
    return 1 - reachable / n_samples


@routine
def count_reachable(
    micro: Micro, nests: Nests, rules: AntRules, cluster: int, carried: int, random: RandomState
) -> tuple[int, int]:
    """Equation 4 over a sample of a cluster. Return what is reachable, and the distances computed."""
    size = nests.sizes[cluster]
    reachable = 0
    cost = 0
    for draw in range(min(size, rules.n_samples)):
        other = nests.members[
            nests.starts[cluster] + (draw if size <= rules.n_samples else below(random, size))
        ]
        if other == carried:
            if not rules.literal:  # The carried micro-cluster's other points count as reachable.
                reachable += micro.counts[other] - 1
            continue
        cost += 1
        distance = np.sqrt(squared_distance(micro.centers[carried], micro.centers[other]))
        if rules.literal:
            reachable += distance <= rules.epsilon
        elif distance - radius(micro, carried) - radius(micro, other) <= rules.epsilon:
            reachable += micro.counts[other]
    return min(reachable, rules.n_samples), cost


@inline
def _move(micro: Micro, nests: Nests, position: int, home: int, target: int, used: int) -> int:
    """Move a member to another cluster, and return how much of ``members`` is now in use."""
    members = nests.members
    carried = members[position]
    nests.sizes[home] -= 1
    members[position] = members[nests.starts[home] + nests.sizes[home]]
    size = nests.sizes[target]
    if size == nests.capacities[target]:
        for offset in range(size):
            members[used + offset] = members[nests.starts[target] + offset]
        nests.starts[target] = used
        nests.capacities[target] = 2 * size
        used += 2 * size
    members[nests.starts[target] + size] = carried
    nests.sizes[target] = size + 1
    micro.cluster[carried] = target
    return used

"""DenStream's offline step: DBSCAN over the potential micro-clusters (Cao and others 2006)."""

from driftnest.kernels.arrays import Ints
from driftnest.kernels.fading import POTENTIAL, FadingSet
from driftnest.kernels.jit import inline, kernel, unchecked
from driftnest.kernels.scan import fill_squares


@unchecked
@kernel
def find_groups(micro: FadingSet, used: Ints, mu: float, radius: float, stack: Ints, groups: Ints) -> int:
    """Write a group, or -1, for each slot in ``used``. Return the number of distances computed."""
    n_slots = micro.state[0].n_slots
    n_groups = 0
    n_scans = 0
    for index in range(len(used)):
        groups[index] = -1
    for seed in range(len(used)):
        if groups[seed] >= 0 or not _is_core(micro, used[seed], mu):
            continue
        groups[seed] = n_groups
        stack[0] = seed
        depth = 1
        while depth:
            depth = depth - 1
            n_scans = n_scans + 1
            fill_squares(micro.tiles, n_slots, micro.centers[used[stack[depth]]], micro.squares)
            for index in range(len(used)):
                is_near = micro.squares[used[index]] <= radius * radius
                if is_near and groups[index] < 0 and _is_core(micro, used[index], mu):
                    groups[index] = n_groups
                    stack[depth] = index
                    depth += 1
        n_groups += 1
    for border in range(len(used)):
        if groups[border] >= 0 or micro.slots[used[border]].kind != POTENTIAL:
            continue
        fill_squares(micro.tiles, n_slots, micro.centers[used[border]], micro.squares)
        least = radius * radius
        n_scans = n_scans + 1
        for index in range(len(used) - 1, -1, -1):
            if micro.squares[used[index]] <= least and _is_core(micro, used[index], mu):
                least = micro.squares[used[index]]
                groups[border] = groups[index]
    return n_scans * len(used)


@inline
def _is_core(micro: FadingSet, slot: int, mu: float) -> bool:
    return micro.slots[slot].kind == POTENTIAL and micro.slots[slot].weight / micro.state[0].growth >= mu

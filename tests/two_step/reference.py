"""The online steps of CluStream and ClusTree in plain Python. A micro-cluster is a list of its rows."""

import itertools
import math

import numpy as np


def clustream(rows, capacity, horizon):
    """Return the row numbers that each micro-cluster holds."""
    groups = []

    def center(group):
        return rows[group].mean(axis=0)

    def stamp(group):
        return min(np.mean(group) + math.sqrt(3) * np.std(group), max(group))

    def boundary(group):
        if len(group) > 1:
            return 2 * math.sqrt(rows[group].var(axis=0).sum())
        gaps = [math.dist(center(group), center(other)) for other in groups if other is not group]
        return min(gaps) if len(groups) == capacity else 0

    for now, row in enumerate(rows):
        near = min(groups, key=lambda group: math.dist(center(group), row), default=None)
        if near and math.dist(center(near), row) <= boundary(near):
            near.append(now)
            continue
        if len(groups) == capacity:
            leaving = min(groups, key=stamp)
            if stamp(leaving) >= now - horizon:
                kept, leaving = min(
                    itertools.combinations(groups, 2), key=lambda two: math.dist(*map(center, two))
                )
                kept += leaving
            groups.remove(leaving)
        groups.append([now])
    return [group for group in groups if max(group) >= len(rows) - 1 - horizon]


def clustree(rows, max_height):
    """Return the rows of each leaf entry, with no fading or budget. An inner entry lists its children."""

    def members(entry):
        return [entry] if isinstance(entry, int) else [row for below in entry for row in members(below)]

    def gap(left, right):
        return math.dist(rows[members(left)].mean(axis=0), rows[members(right)].mean(axis=0))

    root, height = [], 1
    for now in range(len(rows)):
        path = [root]
        while len(path) < height:
            path.append(min(path[-1], key=lambda entry, now=now: gap(entry, now)))
        path[-1].append([now])
        if len(path[-1]) > 3 and height == max_height and all(len(node) == 3 for node in path[:-1]):
            kept, leaving = min(itertools.combinations(path[-1], 2), key=lambda two: gap(*two))
            kept += leaving
            path[-1].remove(leaving)
        while len(path[-1]) > 3:
            node = path.pop()
            a, b, c, d = node
            pairs = min(
                [([a, b], [c, d]), ([a, c], [b, d]), ([a, d], [b, c])],
                key=lambda two: gap(*two[0]) + gap(*two[1]),
            )
            node[:] = pairs[0]
            if not path:
                root, height = [node], height + 1
                path = [root]
            path[-1].append(pairs[1])
    for _ in range(height - 1):
        root = [below for entry in root for below in entry]
    return root

"""DenStream and CNDenStream in plain Python, with every weight faded at every row."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class Micro:
    weight: float
    mean: np.ndarray
    square: float = 0.0
    age: float = 0.0
    is_potential: bool = False


def distance(left, right):
    return math.dist(left.mean, right.mean)


class DenStream:
    def __init__(self, epsilon, least_weight, half_life):
        self.epsilon, self.least, self.rate = epsilon, least_weight, 1 / half_life
        self.micro, self.unpruned = [], 0.0

    def learn(self, row):
        self.unpruned += self.rate
        for each in self.micro:
            each.weight *= 2**-self.rate
            each.age += self.rate
        if not (self.merge(row, is_potential=True) or self.merge(row, is_potential=False)):
            self.micro.append(Micro(1.0, row))
        if self.unpruned >= 0.25:
            self.unpruned = 0.0
            for each in [each for each in self.micro if each.weight < self.lower_limit(each)]:
                self.remove(each)

    def merge(self, row, is_potential):
        candidates = [each for each in self.micro if each.is_potential == is_potential]
        if not candidates:
            return False
        near = min(candidates, key=lambda each: math.dist(each.mean, row))
        share = 1 / (near.weight + 1)
        square = (1 - share) * (near.square + share * math.dist(near.mean, row) ** 2)
        if square > self.epsilon**2:
            return False
        near.weight, near.square, near.mean = near.weight + 1, square, near.mean + share * (row - near.mean)
        near.is_potential = is_potential or near.weight >= self.least
        if near.is_potential:
            self.changed(near)
        return True

    def lower_limit(self, micro):
        if micro.is_potential:
            return self.least
        period = math.log2(self.least / (self.least - 1))
        return (2 ** -(micro.age + period) - 1) / (2**-period - 1) if micro.age >= period else 0

    def changed(self, micro):
        pass

    def remove(self, micro):
        self.micro.remove(micro)


class CNDenStream(DenStream):
    def __init__(self, k, **settings):
        super().__init__(**settings)
        self.k, self.links, self.anchors = k, {}, {}

    def neighbors(self, node):
        return self.links[node] + [other for other in reversed(self.links) if node in self.links[other]]

    def link(self, node, candidates):
        old = self.links.pop(node, [])  # Moves it last, so that the newest incoming link comes first.
        self.links[node] = sorted(set(candidates) - {node}, key=lambda other: distance(node, other))[: self.k]
        return set(old) != set(self.links[node])

    def rewire(self, node, leaving=None):
        near = {far for close in self.neighbors(node) for far in (close, *self.neighbors(close))}
        everyone = set(self.links) - {node, leaving}
        if len(near & everyone) < min(self.k, len(everyone)):
            near, self.anchors[node] = everyone, node.mean
        return self.link(node, near & everyone)

    def changed(self, node):
        if node in self.links and math.dist(node.mean, self.anchors[node]) <= self.epsilon / 4:
            return
        self.anchors[node] = node.mean
        self.link(node, self.links)
        queue = deque(dict.fromkeys(self.neighbors(node)))
        while queue:
            if self.rewire(node := queue.popleft()):
                queue.extend([other for other in dict.fromkeys(self.neighbors(node)) if other not in queue])

    def remove(self, node):
        while owners := [other for other in reversed(self.links) if node in self.links[other]]:
            self.rewire(owners[0], leaving=node)
        self.links.pop(node, None)
        super().remove(node)

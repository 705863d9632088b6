"""AutoStream's steps in plain Python, with no thought for speed."""

import math

import numpy as np


def spans(centers, squares):
    """The mean squared distance between the rows of any two micro-clusters."""
    return ((centers[:, None] - centers) ** 2).sum(axis=2) + squares[:, None] + squares


def neighbors(centers, squares, k):
    table = spans(centers, squares)
    return [
        sorted((other for other in range(len(centers)) if other != node), key=table[node].__getitem__)[:k]
        for node in range(len(centers))
    ]


def densities(centers, squares, shares, k, rules):
    table, result = spans(centers, squares), []
    for node, near in enumerate(neighbors(centers, squares, k)):
        bandwidth = rules.bandwidth * np.mean(table[node, near])
        total = 0.0
        for other in [node, *near]:
            width = bandwidth + rules.smear * squares[other]
            distance = math.dist(centers[node], centers[other])
            total += shares[other] * max(1 - distance**2 / width / 16, 0) ** 16 / width
        result.append(total)
    return result


def holders(points, centers, squares, penalty):
    return [
        min(
            range(len(centers)),
            key=lambda node: math.dist(point, centers[node]) ** 2 + penalty * squares[node],
        )
        for point in points
    ]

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


def traits(rows, rules):
    """The mean, variance, leeway and roughness of a stay that begins on a block."""
    blocks = [rows[start : start + 4] for start in range(0, len(rows), 4)]
    quarters = [blocks[len(blocks) * part // 4 : len(blocks) * (part + 1) // 4] for part in range(4)]
    quarters = [np.vstack(quarter) for quarter in quarters if quarter]
    slow = sum(len(part) * (part.mean(0) - rows.mean(0)) ** 2 for part in quarters) / len(rows)
    steps = np.vstack([abs(np.diff(block, axis=0)) for block in blocks])
    return np.array(
        [rows.mean(0), rows.var(0), rows.var(0) + rules.wander * slow, steps.sum(0) / max(len(steps), 1)]
    )


def separation(one, other, floors, rules):
    (mean, _, leeway, rough), (other_mean, _, other_leeway, other_rough) = (
        traits(one, rules),
        traits(other, rules),
    )
    shift = (mean - other_mean) ** 2 / (2 * np.sqrt((leeway + floors.level) * (other_leeway + floors.level)))
    ratio = (rough**2 + floors.roughness) / (other_rough**2 + floors.roughness)
    first, *others = sorted(shift + np.log(ratio) ** 2, reverse=True)[:3]
    needed = rules.apart * (1 + rules.long_stay / len(one) + rules.long_stay / len(other))
    return (first + rules.runners_up * sum(others)) / needed


def stay_starts(rows, floors, rules):
    def misfit(part):
        return len(part) / 2 * np.log(1 + part.var(0) / (rules.blur * floors.level)).sum()

    def gain(start, cut, stop):
        return (misfit(rows[start:stop]) - misfit(rows[start:cut]) - misfit(rows[cut:stop])) / rules.change

    def distance(start, cut, stop):
        left, right = rows[max(cut - 16, 0) : cut], rows[cut : cut + 16]
        spread = left.var(0) + right.var(0) + 2 * rules.blur * floors.level
        is_jump = ((left.mean(0) - right.mean(0)) ** 2 > rules.jump * spread).any()
        return separation(rows[start:cut], rows[cut:stop], floors, rules) * (rules.jump if is_jump else 1)

    starts = [*range(0, len(rows), 4), len(rows)]
    for cost in gain, distance:
        while (costs := [cost(*starts[i : i + 3]) for i in range(len(starts) - 2)]) and min(costs) <= 1:
            del starts[1 + int(np.argmin(costs))]
    return starts


def path_cost(path, rows, means, variances, floors, rules):
    variances = (variances + rules.blur * floors.level)[list(path)]
    surprise = np.minimum((rows - means[list(path)]) ** 2 / variances, 25)
    return (surprise + np.log(variances)).sum() / 2 + rules.switch * np.count_nonzero(np.diff(path))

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


class PlainFilter:
    """The filter over regimes, up to the row at which a CUSUM passes its limit."""

    def __init__(self, entries, moments, floors, rules):
        self.rows, self.doubts = entries["rows"].tolist(), entries["doubt"].copy()
        self.moments, self.floors, self.rules, self.has_departed = moments.copy(), floors, rules, False

    def variances(self):
        youth = self.rules.youth / (np.array(self.rows)[:, None] + self.rules.fewest_rows)
        return (1 + youth) * self.moments[:, 1] + self.floors

    def follow(self, readings):
        rules, labels, path, sums, n_learned = self.rules, [], [], 0, 0
        current, entered = int(self.doubts.argmin()), [0] * len(self.rows)
        for now, reading in enumerate(readings):
            squares = (reading - self.moments[:, 0]) ** 2 / self.variances()
            entered = np.where(self.doubts >= rules.switch, now, entered)
            costs = (np.minimum(squares, rules.surprise) + np.log(self.variances())).sum(axis=1) / 2
            self.doubts = np.minimum(self.doubts, rules.switch) + costs
            self.doubts -= self.doubts.min()
            if (best := int(self.doubts.argmin())) != current:
                path[entered[best] :], current = [best] * (now - entered[best]), best
            entered[best] = now + 1
            labels.append(best if squares[best].max() <= rules.surprise else -1)
            path.append(labels[-1])
            sums = np.maximum(sums + np.minimum(squares[best] / rules.outside - 1, rules.most_evidence), 0)
            peak = sums.max() / (rules.most_evidence * (rules.fewest_rows - 0.5))
            if len(path) % 8 == 0:
                delay = 56 if peak > 0.2 else int(min(rules.delay, self.rows[current] / 4))
                stop = max(len(path) - delay, n_learned)
                self.learn(readings[n_learned:stop], path[n_learned:stop])
                n_learned = stop
            if peak > 1:
                self.has_departed = True
                break
        return labels

    def learn(self, readings, path):
        last = None
        for reading, regime in zip(readings, path, strict=True):
            if regime >= 0:
                if regime != last:
                    limits, last = np.sqrt(self.rules.winsor * self.variances()[regime]), regime
                self.rows[regime] += 1
                gaps = np.clip(reading - self.moments[regime, 0], -limits, limits)
                self.moments[regime] += (
                    np.array([gaps, gaps**2 - self.moments[regime, 1]]) / self.rows[regime]
                )


def description(values, span, lags, earlier, means):
    """Each value's local mean and swings. ``means`` holds the first and the second moving mean of each."""
    values = [*earlier, *values]
    first, second = (list(each) for each in means)
    described = []
    for row in range(len(earlier), len(values)):
        observed = [values[row], *(abs(values[row] - values[row - lag]) for lag in lags)]
        first = [mean + 4 / span * (new - mean) for mean, new in zip(first, observed, strict=True)]
        second = [mean + 4 / span * (new - mean) for mean, new in zip(second, first, strict=True)]
        described.append([second[0], *map(math.sqrt, second[1:])])
    return described


def variogram(values, lags, stride):
    """The mean absolute change over each lag, from one pair of rows in each ``stride``."""
    return [
        np.mean([abs(values[row] - values[row - lag]) for row in range(lag, len(values), stride)])
        for lag in lags
    ]

"""The alert score in plain Python, for untimed rows of one cluster while no incident is open."""

import math

import numpy as np

from driftnest.monitor import constants as c

YOUNG_BLOCKS = c.YOUNG_ROWS // c.BLOCK_ROWS
FADE = 2 ** (-c.BLOCK_ROWS / c.HALF_LIFE_ROWS)


class Statistic:
    """A moving mean of one residual, and its bar."""

    def __init__(self, span):
        self.span = span
        self.mean = 0.0
        self.center = 0.0
        self.deviation = 0.0
        self.bar = math.inf
        self.peaks = [0.0] * c.N_PEAKS
        self.block = []
        self.held_peak = 0.0

    def add(self, residual, row):
        """Return its distance from its center, in bars."""
        self.mean += (residual - self.mean) / min(self.span, row + 1)
        self.block.append(self.mean - self.center)
        if row + 1 < self.span:
            return 0.0
        return self.block[-1] / self.bar * min((row + 1) / (2 * self.span - 1), 1)

    def learn(self, n_blocks, least, moves_center):
        """Return the new bar."""
        rank = min(n_blocks // YOUNG_BLOCKS, c.N_PEAKS - 1)
        reach = 2 * max(self.peaks[rank], least) if n_blocks > c.WARM_UP_BLOCKS else math.inf
        weight = max(3 / (n_blocks + 2), c.BLOCK_ROWS / c.HALF_LIFE_ROWS)
        if moves_center:
            self.center += weight * np.clip(np.mean(self.block), -reach, reach)
        self.deviation += weight * (min(np.abs(self.block).mean(), reach) - self.deviation)
        peak = max(np.abs(self.block).max(), self.held_peak)
        self.peaks = sorted([peak, *(FADE * each for each in self.peaks)], reverse=True)[: c.N_PEAKS]
        self.held_peak = 0.0
        peak = self.peaks[rank]
        bar = peak + c.TAIL * min(self.peaks[0], c.OUTLIER * peak) + c.DEVIATIONS * self.deviation
        return max(bar, least) * (1 + c.WARM_UP_BLOCKS / n_blocks)


class Line:
    def __init__(self, kind, weight=1.0):
        self.kind = kind
        self.weight = weight
        self.statistics = [Statistic(span) for span in c.SPANS]
        self.n_blocks = 0

    def share(self, residual, row):
        distances = [each.add(residual, row) for each in self.statistics]
        return self.weight * max(max(distances), 0 if self.kind == "share" else -min(distances))

    def close_block(self, floor, power, is_known):
        first = self.statistics[0]
        center = first.center + np.mean(first.block)
        for each in self.statistics:
            if is_known and self.n_blocks:
                self._learn(each, floor / each.span**power)
            elif is_known:
                each.center = center
            each.block = []
        self.n_blocks += is_known

    def _learn(self, statistic, least):
        shows_wear = self.kind == "state" and statistic.span == c.SPANS[-1]
        keeps_reference = self.kind == "state" and self.n_blocks * c.BLOCK_ROWS > c.REFERENCE_ROWS
        if shows_wear and keeps_reference and len(set(np.sign(statistic.block))) == 1:
            statistic.held_peak = max(statistic.held_peak, np.abs(statistic.block).max())
            return
        if shows_wear and self.n_blocks == 2 * YOUNG_BLOCKS:
            statistic.peaks = [0.0] * c.N_PEAKS
        bar = statistic.learn(self.n_blocks, least, not keeps_reference)
        if shows_wear:
            bar = max(c.WEAR * bar, self.statistics[0].deviation)
        if self.n_blocks >= (YOUNG_BLOCKS if self.kind == "relation" else c.WARM_UP_BLOCKS):
            statistic.bar = bar


def regressions(rows, resolutions):
    """Return the weights with which the other readings predict each one, by a ridge regression for each."""
    covariances = np.cov(rows, rowvar=False, bias=True)
    spreads = np.sqrt(covariances.diagonal()) + resolutions / 4
    correlations = covariances / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, 1 + c.RIDGE)
    weights = np.zeros_like(covariances)
    for target in range(len(spreads)):
        others = np.arange(len(spreads)) != target
        solved = np.linalg.solve(correlations[np.ix_(others, others)], correlations[others, target])
        weights[target, others] = solved * spreads[target] / spreads[others]
    return weights


def raw_score(shares, n_varying):
    return max(shares) + c.BREADTH * math.sqrt(sum(min(each, c.LIMIT) ** 2 for each in shares) / n_varying)


def scores(rows):
    """Return each row's raw score over its usual peak. The rows must have no outliers."""
    n_readings = rows.shape[1]
    weights = {"state": 1.0, "level": 1.0, "recent": 1.15, "step": 1.0, "relation": 0.7}
    lines = {kind: [Line(kind, weight) for _ in range(n_readings)] for kind, weight in weights.items()}
    share_line = Line("share")
    resolutions = np.ones(n_readings)
    recent = rows[0]
    predictors = None
    usual = c.LEAST_SCALE
    peak = 0.0
    n_peaks = 0
    n_varying = 1
    found = []
    for row, values in enumerate(rows):
        steps = np.abs(values - rows[max(row - 1, 0)])
        resolutions = np.where(steps > 0, np.minimum(steps, resolutions), resolutions)
        residuals = {"level": values, "recent": values - recent, "step": np.sqrt(steps)}
        recent = recent + residuals["recent"] / min(row + 1, c.RECENT_ROWS)
        reference = rows[: min(row + 1, c.REFERENCE_ROWS)].mean(axis=0)
        residuals["state"] = (values - reference) * (row + 1 >= c.GLANCE_ROWS)
        residuals["relation"] = np.zeros(n_readings)
        if predictors is not None:
            centered = values - rows[:row].mean(axis=0)
            residuals["relation"] = centered - predictors @ centered

        n_latest = min(row + 1, c.BLOCK_ROWS)
        part = n_latest / c.BLOCK_ROWS
        divergence = max(part * math.log(part * (row + 1) / (max(row - n_latest, 0) + 1)), 0.0)
        shares = {
            kind: [line.share(residual, row) for line, residual in zip(own, residuals[kind], strict=True)]
            for kind, own in lines.items()
        }
        plain = [each for kind in shares.keys() - {"state"} for each in shares[kind]]
        whole = [*plain, *shares["state"], share_line.share(divergence, row)]
        found.append(raw_score(whole, n_varying) / max(usual, c.LEAST_SCALE))
        peak = max(peak, raw_score(plain, n_varying))

        if row + 1 >= c.YOUNG_ROWS and (row + 1) % (c.YOUNG_ROWS // 4) == 0:
            predictors = regressions(rows[: row + 1], resolutions)
        if (row + 1) % c.BLOCK_ROWS:
            continue
        share_line.close_block(0.8, 0.0, True)
        for kind, own in lines.items():
            for line, resolution in zip(own, resolutions, strict=True):
                floor = (math.sqrt(resolution), 0.25) if kind == "step" else (2 * resolution, 0.0)
                line.close_block(*floor, kind != "relation" or row + 1 > c.YOUNG_ROWS)
        n_varying = max(sum(line.statistics[0].deviation > 0 for own in lines.values() for line in own), 4)
        if (row + 1) % (c.N_PEAKS * c.BLOCK_ROWS) == 0 and peak:
            n_peaks += 1
            usual += (peak - usual) / (n_peaks + c.WARM_UP_BLOCKS)
            peak = 0.0
    return np.array(found)

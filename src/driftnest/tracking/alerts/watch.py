"""Follow the chart from one episode to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.storage.schema.alerts import WATCH
from driftnest.tracking.alerts import chart
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.alerts.chart import (
    BASE,
    COUNT,
    FAST,
    FAST_VARIANCE,
    LIMIT,
    PEAK,
    RECORD,
    RUN,
    SLOW,
    SLOW_LIMIT,
    SLOW_VARIANCE,
    VARIANCE,
)
from driftnest.tracking.alerts.recognition import (
    dominant,
    is_more_usual,
    nearest_entries,
    recognize,
    stand_apart,
)
from driftnest.tracking.catalog import Catalog

RING_ROWS = 160
_LONGEST_ONSET = 100
_REST = 100  # The rows in which an episode shows how it varies, before another can follow it.
_SETTLED = 1000  # An episode this long becomes the state from which the next one departs.
_WIDER = 0.15  # An episode's limits are wider by this share of its distance from the usual state.
_GLIDING = 0.15  # The squared change from row to row, as a share of the variance.
_HABIT = 0.05  # The share of an episode's count that is remembered as a burst.


class Finding(NamedTuple):
    """The start of an episode, or the end of the one in progress. Rows count back from the latest, as 0."""

    is_start: bool
    n_taken: int  # Of the rows that were given.
    n_back: int  # Where the change lies.
    cluster: int
    means: Floats = np.zeros(0)  # Of each channel since then.
    usual: Floats = np.zeros(0)
    strengths: Floats = np.zeros(0)  # In standard deviations of single rows.
    telling: Ints = np.zeros(0, np.int64)  # The rows that show it.


@WATCH.bind
@dataclass
class Watch:
    limits = chart.Limits()

    ring: Floats
    values: Floats  # The latest rows as they came, oldest first, and their times.
    times: Floats
    usual: Floats
    episode: Floats
    rounding: Floats
    floors: Floats
    progress: Records
    leads: Records  # Of the episode, and of the lasting change that made `former` a thing of the past.
    former: Floats | None = None
    usual_cluster: int = -1  # The one that held nearly all rows before the episode.
    opened: Alert | None = None  # The episode's alert, unless it was muted.

    @classmethod
    def start(cls, n_features: int, n_dimensions: int) -> Self:
        n_channels = 2 * n_dimensions + 1
        usual, episode = np.zeros((2, chart.N_LINES, n_channels))
        rows = np.zeros((RING_ROWS, n_channels)), np.zeros((0, n_features)), np.zeros(0)
        rounding, floors = np.zeros((4, n_dimensions)), np.full(n_channels, 1e-200)
        return cls(
            *rows, usual, episode, rounding, floors, np.zeros(1, chart.PROGRESS), np.zeros(2, chart.LEAD)
        )

    def take(self, positions: Floats, oddness: Floats, catalog: Catalog) -> Iterator[Finding]:
        start, scratch = 0, np.empty((2, len(self.floors)))
        while start < len(positions):
            arrays = (
                self.ring,
                self.usual,
                self.episode,
                self.rounding,
                self.floors,
                self.progress,
                self.leads,
            )
            n_taken, happened = chart.scan(positions[start:], oddness[start:], *arrays, scratch, self.limits)
            start += n_taken
            if happened == chart.CALM and not self._hand_over():
                yield self._return(start, catalog)
            elif happened == chart.DEPARTURE:
                yield from self._depart(start, catalog)

    def remember(self, values: Floats, times: Floats) -> None:
        self.values = np.concatenate([self.values, values[-RING_ROWS:]])[-RING_ROWS:]
        self.times = np.concatenate([self.times, times[-RING_ROWS:]])[-RING_ROWS:]

    def _recent(self) -> Floats:
        """Return the channels of the latest rows, oldest first."""
        n_rows = int(self.progress[0]["n_rows"])
        return np.roll(self.ring, -n_rows, axis=0)[-min(n_rows, RING_ROWS) :]

    def _positions(self, channels: Floats) -> Floats:
        return channels[..., : self.rounding.shape[1]]

    def _row_floor(self) -> Floats:
        return self._positions(self.floors + self.usual[VARIANCE] / 16 + (1e-9 * self.usual[BASE]) ** 2)

    def _main_cluster(self, channels: Floats, catalog: Catalog) -> int:
        return dominant(nearest_entries(self._positions(channels), self._row_floor(), catalog))

    def _depart(self, n_taken: int, catalog: Catalog) -> Iterator[Finding]:
        state, recent = self.progress[0], self._recent()
        channel, was_away = int(state["alarm"]), bool(state["is_away"])
        left, is_of_strangers = self.episode if was_away else self.usual, channel == len(self.floors) - 1
        if is_of_strangers and not self._are_strangers(recent):
            left[[RUN, PEAK, BASE], -1] = 0, 0, 0.5  # The model is only behind, as after a drift.
            return
        sign = 1.0 if is_of_strangers else np.copysign(1, left[FAST, channel] + left[SLOW, channel])
        gaps = sign * (recent[::-1, channel][:_LONGEST_ONSET] - left[BASE, channel])
        rise = np.sort(gaps)[-min(len(gaps), 9)]
        by_chance = 0.12 + 0.3 * (9 * left[VARIANCE, channel] > rise**2)
        n_back = int(np.cumsum((gaps > rise / 2) - by_chance * (0.3 if is_of_strangers else 1)).argmax())
        telling = np.flatnonzero(gaps[: n_back + 1] > rise / 2)
        before, during = np.split(recent, [len(recent) - 1 - n_back])
        means, level = during.mean(axis=0), left[BASE, channel] + sign * rise
        shown = recent[-1 - telling] if is_of_strangers and len(telling) else during
        cluster = recognize(self._positions(before), self._positions(shown), self._row_floor(), catalog)
        if was_away:
            yield Finding(False, n_taken, n_back, self._main_cluster(before[-30:], catalog))
        if is_settled := was_away and state["n_rows"] - state["began"] > _SETTLED:
            if self.former is None or state["n_returns"] > state["former_returns"] + 2:
                self.former, self.leads[1], state["former_returns"] = (
                    self.usual,
                    self.leads[0],
                    state["n_returns"],
                )
            self.usual, state["n_returns"] = self.episode.copy(), 0
        if is_settled or not was_away:
            self.usual_cluster = self._main_cluster(before, catalog)
        if self._is_home(means) or (not state["began"] and self._began_elsewhere(cluster, catalog)):
            state["is_away"] = False
            return
        self._lead_by(channel, level, during, before[:0] if was_away and not is_settled else before)
        self._begin_episode(means)
        yield Finding(True, n_taken, n_back, cluster, *self._against_usual(shown, channel), telling)

    def _are_strangers(self, recent: Floats) -> bool:
        """Strangers come among rows that jump about. Where readings glide, their levels say it all."""
        levels, changes = self._positions(self.usual[VARIANCE]), self.usual[BASE, self.rounding.shape[1] : -1]
        jumpiness = (changes**2 / (levels + 1e-200))[levels > 0].clip(0, 2)
        is_gliding = len(jumpiness) and jumpiness.mean() < _GLIDING
        return not is_gliding and stand_apart(self._positions(recent), recent[:, -1] > 0, self._row_floor())

    def _is_home(self, means: Floats) -> bool:
        """Go back to the former usual state, if the lasting change has been undone."""
        lead, state = self.leads[1], self.progress[0]
        if state["n_returns"] > state["former_returns"] + 2:  # The stream keeps coming back to its new state.
            self.former = None
        if self.former is None or lead["sign"] * (means[lead["channel"]] - lead["cut"]) >= 0:
            return False
        base = np.clip(means, *np.sort([self.former[BASE], self.usual[BASE]], axis=0))
        # The old baseline must stay within the limits, or a constant feature would lie out for ever.
        least = (2 * (base - self.former[BASE]) / self.limits.alarm) ** 2
        spreads = [VARIANCE, FAST_VARIANCE, SLOW_VARIANCE, LIMIT, SLOW_LIMIT]
        self.former[spreads, :-1] = np.maximum(self.former[spreads], least)[:, :-1]
        self.former[BASE] = base
        self.usual, self.former = self.former, None
        self.usual[BASE, -1] = 0.5  # The model may have forgotten these rows.
        state["n_returns"] = state["former_returns"] + 1
        self.usual[[FAST, SLOW, RUN, PEAK], :-1] = self.usual[[RUN, PEAK], -1] = 0
        return True

    def _began_elsewhere(self, cluster: int, catalog: Catalog) -> bool:
        """Start the chart anew, if the catalog shows that what has come is the usual state."""
        if is_so := is_more_usual(cluster, self.usual_cluster, catalog):
            self.usual[:] = 0.0
        return is_so

    def _lead_by(self, channel: int, level: float, during: Floats, before: Floats) -> None:
        base, single, limit = self.usual[[BASE, VARIANCE, LIMIT], channel]
        sign, margin = np.copysign(1, level - base), max(self.limits.alarm / 2 * limit**0.5, 2 * single**0.5)
        cut = 0.5 if channel == len(self.floors) - 1 else base + sign * min(abs(level - base) / 2, margin)
        inside, outside = (
            (sign * (rows[:, channel] - cut) > 0).sum() / max(len(rows), 1) for rows in (during, before)
        )
        self.leads[0] = (
            channel,
            sign,
            cut,
            (min(outside, inside / 2, 0.3) + np.clip(inside, 0.1, 0.8)) / 2,
            0.0,
        )

    def _begin_episode(self, means: Floats) -> None:
        state, episode = self.progress[0], self.episode
        episode[:] = self.usual
        episode[[VARIANCE, FAST_VARIANCE, SLOW_VARIANCE]] += (_WIDER * (means - self.usual[BASE])) ** 2
        episode[BASE], episode[COUNT], episode[[FAST, SLOW, RUN, PEAK]] = (
            means,
            self.limits.warm_up - _REST,
            0.0,
        )
        state["is_away"], state["began"], state["n_calm"] = True, state["n_rows"], 0

    def _against_usual(self, rows: Floats, channel: int) -> tuple[Floats, Floats, Floats]:
        """Return the means, the usual means, and a strength for each channel that has clearly moved."""
        means, usual = rows.mean(axis=0), self.usual[BASE].copy()
        shifts, gaps = means - usual, np.median(rows, axis=0) - usual
        # The median keeps one odd value of a constant feature from leading the summary.
        is_clear = (gaps**2 > self.limits.alarm**2 / 4 * self.usual[LIMIT]) & (gaps**2 > (1e-9 * usual) ** 2)
        is_clear[channel] = True
        if channel == len(means) - 1:
            is_clear[self.rounding.shape[1] : -1] = False  # Strangers among other rows swing by that alone.
        strengths = abs(shifts) / np.sqrt(self.usual[VARIANCE] + self.floors + (shifts / 100) ** 2)
        return means, np.where(abs(usual) < 1e-9 * abs(shifts), 0, usual), strengths * is_clear

    def _still_out(self) -> tuple[Flags, Flags]:
        """Return which channels lie out, and which have done so for long."""
        is_out = self.usual[FAST] ** 2 > self.limits.alarm**2 * self.usual[LIMIT]
        is_out[[-1, self.leads[0]["channel"]]] = False
        return is_out, self.usual[RUN] > 2 * self.limits.calm

    def _hand_over(self) -> bool:
        """An episode goes on while another channel that it moved is still out."""
        runs = self.usual[RUN] * np.logical_and(*self._still_out())
        if runs.any():
            base, fast, limit = self.usual[[BASE, FAST, LIMIT], channel := int(runs.argmax())]
            self.leads[0] = (
                channel,
                np.sign(fast),
                base + np.sign(fast) * self.limits.alarm / 2 * limit**0.5,
                0.5,
                0.0,
            )
            self.progress[0]["n_calm"] = 0
        return bool(runs.any())

    def _return(self, n_taken: int, catalog: Catalog) -> Finding:
        state, recent, usual = self.progress[0], self._recent(), self.usual
        n_back, ended = min(int(state["n_calm"]), len(recent)) - 1, ~self._still_out()[0]
        cluster = self._main_cluster(recent[: len(recent) - 1 - n_back][-20:], catalog)
        usual[RECORD] = np.maximum(usual[RECORD], _HABIT * np.minimum(usual[PEAK], 60) * ended)
        usual[[RUN, PEAK]] *= ~ended
        usual[[FAST, SLOW], :-1] *= ~ended[:-1]
        usual[BASE, -1] = max(
            usual[BASE, -1], recent[-10:, -1].mean() / 2
        )  # The model may have forgotten them.
        state["is_away"], state["n_returns"] = False, state["n_returns"] + 1
        return Finding(False, n_taken, n_back, cluster)

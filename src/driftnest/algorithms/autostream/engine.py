"""AutoStream's two views of a stream, and the choice between them.

The view by density finds sources whose rows are mixed. The view by order finds states that follow each
other. Each window is labeled by one of them.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftnest.algorithms.autostream.landscape import Landscape
from driftnest.algorithms.autostream.regimes.decoding import Table, build_table, follow
from driftnest.algorithms.autostream.regimes.gauges import Dial
from driftnest.algorithms.autostream.regimes.hopping import number_families
from driftnest.algorithms.autostream.regimes.memory import Regimes
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.shared.order import DEPENDENT, measure_order, order_scores
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.moments import scaled_radii
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Refresh
from driftnest.storage.schema import engines
from driftnest.tracking.matching import Identities
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import renumbered

# Scores of the sign test, from 0 for independent rows to 1.
_SLOW, _STRONG = 0.2, 0.45
_ORDER_MEMORY = 30_000  # Rows.
_PRESENT_WINDOWS = 2  # A regime is a current cluster until it has been away for so long.
_FAINT = 1e-12


@dataclass(kw_only=True)
class TwoViews(Landscape):
    schema = engines.AUTOSTREAM
    uses_grain = True

    regime_rules: RegimeRules
    window_size: int
    order: Floats = field(default_factory=lambda: np.zeros(3))
    regimes: Regimes | None = None
    by_order: bool = False  # Whether the regimes give the labels.
    doubts: Floats = field(default_factory=lambda: np.zeros(0))  # For immediate labels; see `follow`.
    # From a refresh, until its ids are adopted.
    absorbed: dict[int, int] = field(default_factory=dict)
    main_groups: dict[int, int] = field(default_factory=dict)

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        rows, times, weights = (array[-refresh.n_new :] for array in refresh[:3])
        if not refresh.window_number:
            self.order, self.regimes, self.by_order = np.zeros(3), None, False
        self.drop_caches()
        self.space, self.absorbed, self.main_groups = refresh.space, {}, {}
        faded = weights * np.exp2((times - times[-1]) * refresh.fade_rate)
        counted = faded > _FAINT * weights.max()
        own_order = measure_order(project_rows(rows if counted.all() else rows[counted], *self.space))
        self.order = self.order * _ORDER_MEMORY / (_ORDER_MEMORY + own_order[2]) + own_order
        dependence, slowness = order_scores(self.order)
        is_dependent = dependence > DEPENDENT / (1 + self.by_order)

        by_density, are_mixed = None, False
        if not (self.by_order and is_dependent and (self._has_regimes() or slowness > _STRONG)):
            by_density = self.refresh_density(refresh, slowness)
            are_mixed = _mingle(by_density[1])
            if not counted.any() or (are_mixed and dependence < _STRONG):
                self.by_order = False
                return by_density
        path = self._learn_regimes(refresh, faded, counted)
        if by_density is not None:
            sees_more = self._sees_more(path, by_density[1])
            self.by_order = (slowness > _SLOW and not are_mixed) or (
                self._has_regimes() and (is_dependent or self.by_order or sees_more)
            )
            if not self.by_order:
                return by_density
        return self._regime_groups(refresh, path, counted)

    def adopt(self, summary: Summary, space: Space, next_id: int) -> None:
        if self.by_order and self.regimes:
            entries = self.regimes.entries
            ids = dict(
                zip(entries["family"][self._groups() >= 0].tolist(), summary.labels.tolist(), strict=True)
            )
            entries["label"] = [
                ids.get(family, label) for family, label in entries[["family", "label"]].tolist()
            ]
        else:
            if self.regimes:  # Regimes take the ids of their rows, in case they take over.
                ids = dict(zip(self.memory.nodes["label"].tolist(), summary.labels.tolist(), strict=True))
                entries = self.regimes.entries
                for entry, group in self.main_groups.items():
                    if (cluster := ids.get(group, -1)) >= 0 and cluster not in entries["label"]:
                        entries["label"][entries["family"] == entries["family"][entry]] = cluster
            super().adopt(summary, space, next_id)
        self._begin_window()

    def relabel(self, new_ids: dict[int, int], next_id: int) -> None:
        super().relabel(new_ids, next_id)
        if self.regimes:
            self.regimes.entries["label"] = renumbered(self.regimes.entries["label"], new_ids)
        self._begin_window()

    def keep_only(self, living: list[int], next_id: int) -> None:
        super().relabel({cluster: cluster for cluster in living}, next_id)
        if self.regimes:
            entries = self.regimes.entries
            entries["weight"][~np.isin(entries["label"], living)] = 0.0

    def identities(self) -> Identities | None:
        if not (self.by_order and self.regimes):
            return None
        labels, families = (self.regimes.entries[name].tolist() for name in ("label", "family"))
        groups = self._groups().tolist()
        by_family = {family: group for family, group in zip(families, groups, strict=True) if group >= 0}
        return Identities(
            {group: label for group, label in zip(groups, labels, strict=True) if min(group, label) >= 0},
            {
                cluster: by_family.get(families[entry], -1)
                for cluster, entry in self.absorbed.items()
                if entry >= 0
            },
            {*labels, *self.absorbed} - {-1},
        )

    def current(self) -> Summary:
        if not (self.by_order and self.regimes):
            return super().current()
        chosen, regimes = self._groups() >= 0, self.regimes
        entries, variances = regimes.entries[chosen], regimes.variances[chosen]
        radii = scaled_radii(variances, self.space.gain)
        return Summary(
            entries["weight"].copy(),
            regimes.means[chosen],
            variances,
            radii,
            2 * radii,
            entries["label"].copy(),
        )

    @cached_property
    def table(self) -> tuple[Dial, Table, Ints] | None:
        """All regimes that have an id, current or not."""
        assert self.regimes
        gauges, labels = self.regimes.gauges, self.regimes.entries["label"]
        if not (known := labels >= 0).any():
            return None
        return (
            gauges.dial(),
            build_table(self.regimes.traits[known], gauges.floors, self.regime_rules),
            labels[known],
        )

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        if not self.by_order:
            return super().predict(positions, labels, scores)
        rules = self.regime_rules._replace(switch=0.0)
        return self._follow(positions, rules, np.zeros(len(self.doubts)), labels, scores)

    def learn(self, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats) -> None:
        if not self.by_order:
            return super().predict(positions, labels, scores)
        return self._follow(positions, self.regime_rules, self.doubts, labels, scores)

    def before_rows(self) -> Self:
        return replace(self, doubts=self.doubts.copy()) if self.by_order else self

    def drop_caches(self) -> None:
        super().drop_caches()
        self.__dict__.pop("table", None)

    def _follow(
        self, positions: Floats, rules: RegimeRules, doubts: Floats, labels: Ints, scores: Floats
    ) -> None:
        if self.table:
            dial, table, ids = self.table
            follow(positions, dial, table, rules, doubts, ids, labels, scores)
        else:
            labels[:], scores[:] = -1, 1.0

    def _learn_regimes(self, refresh: Refresh, faded: Floats, counted: Flags) -> Ints:
        """Return each open row's entry among the regimes, or -1."""
        rows, now, gain = refresh.positions[-refresh.n_new :], float(refresh.times[-1]), self.space.gain
        path, rules = np.full(len(rows), -1), self.regime_rules
        if counted.any():
            rows = rows if counted.all() else rows[counted]
            fade = 2.0 ** (min(self.regimes.time - now, 0) * refresh.fade_rate) if self.regimes else 1.0
            self.regimes = self.regimes or Regimes.start(rows, gain, rules)
            self.regimes.entries["is_protected"] = [
                label in refresh.protected for label in self.regimes.entries["label"].tolist()
            ]
            steps = refresh.grain.mean(axis=0)
            path[counted], self.absorbed = self.regimes.learn(rows, faded[counted], gain, steps, fade, rules)
            self.regimes.time = now
            self.n_distances += len(rows) * len(self.regimes.entries)
        return path

    def _has_regimes(self) -> bool:
        """Tell whether the stream has held two different states, each for long."""
        if not self.regimes:
            return False
        entries = self.regimes.entries
        is_long = entries["stay"] * entries["is_cluster"] >= self.regime_rules.long_stay
        return len(set(entries["family"][is_long].tolist())) > 1

    def _sees_more(self, path: Ints, groups: Ints) -> bool:
        """Tell whether two regimes lie in one cluster of density, or one in none. Note where each lies."""
        assert self.regimes
        away = np.flatnonzero(self.regimes.entries["absence"] == len(path))
        before = int(away[0]) if len(away) else -1
        for entry in np.flatnonzero(np.bincount(path + 1)[1:]).tolist():
            self.main_groups[entry] = int(np.bincount(groups[path == entry] + 1).argmax()) - 1
        if before >= 0:  # A change at the window's edge shows only against the window before.
            self.main_groups.setdefault(before, self._density_group(self.regimes.means[before]))
        groups_found = list(self.main_groups.values())
        return len(set(groups_found) - {-1}) < len(groups_found)

    def _density_group(self, position: Floats) -> int:
        """Return the group around a place, or one of its own if there is none."""
        super().predict(position[None], group := np.empty(1, np.int64), np.empty(1))
        super().drop_caches()
        return int(group[0]) if group[0] >= 0 else -2

    def _groups(self) -> Ints:
        """Number the families that are current clusters. Return each regime's number, or -1."""
        assert self.regimes
        return number_families(
            self.regimes.entries, _PRESENT_WINDOWS * self.window_size, self.min_cluster_size
        )

    def _regime_groups(self, refresh: Refresh, path: Ints, counted: Flags) -> tuple[Summary, Ints]:
        assert self.regimes
        groups, regimes = np.append(self._groups(), -1), self.regimes
        current = np.flatnonzero(groups >= 0)
        row_groups = groups[path]
        if len(current) and not counted.all():
            rows, rules = (
                refresh.positions[-refresh.n_new :][~counted],
                self.regime_rules._replace(switch=0.0),
            )
            table, labels = (
                build_table(regimes.traits[current], regimes.gauges.floors, rules),
                row_groups[~counted],
            )
            follow(
                rows,
                regimes.gauges.dial(),
                table,
                rules,
                np.zeros(len(current)),
                groups[current],
                labels,
                np.empty(len(rows)),
            )
            row_groups[~counted] = labels
        return self.current()._replace(labels=groups[current]), row_groups

    def _begin_window(self) -> None:
        self.absorbed, self.main_groups = {}, {}
        self.__dict__.pop("table", None)
        if self.regimes:
            known = np.flatnonzero(self.regimes.entries["label"] >= 0)
            self.doubts = np.where(known == self.regimes.last, 0.0, self.regime_rules.switch)


def _mingle(groups: Ints) -> bool:
    """Tell whether the rows outside the largest group come singly, as independent draws would."""
    groups = groups[groups >= 0]
    n_others = len(groups) - np.bincount(groups, minlength=1).max()
    return bool(n_others > 0.05 * len(groups) and np.count_nonzero(np.diff(groups)) > 0.8 * n_others)

"""The regimes that a stream has been in, and how a window of rows flows into them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftnest.algorithms.autostream.regimes.decoding import build_table, decode
from driftnest.algorithms.autostream.regimes.gauges import Gauges
from driftnest.algorithms.autostream.regimes.hopping import note_visits
from driftnest.algorithms.autostream.regimes.matching import REGIME, match_stays
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.autostream.regimes.stays import find_stays
from driftnest.algorithms.autostream.regimes.traits import N_TRAITS
from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.moments import group_moments, pooled_moments
from driftnest.storage.schema.engines import REGIMES

MAX_REGIMES = 256  # Beyond this, the longest absent are forgotten.
_ROWS_AT_ONCE = 1000  # The time to find stays grows with the square of the rows.


@REGIMES.bind
@dataclass
class Regimes:
    gauges: Gauges
    entries: Records
    traits: Floats
    means: Floats  # Of the rows that each one labeled, unclipped. These describe it to users.
    variances: Floats
    last: int = -1  # The entry that the stream is in, and for how many rows it has been there.
    stay: float = 0.0
    time: float = 0.0

    @classmethod
    def start(cls, rows: Floats, gain: Floats, rules: RegimeRules) -> Self:
        gauges = Gauges.start(rows[:_ROWS_AT_ONCE], gain, rules)
        return cls(gauges, np.zeros(0, REGIME), np.zeros((0, N_TRAITS, len(gauges.mean))), rows[:0], rows[:0])

    def learn(
        self, rows: Floats, weights: Floats, gain: Floats, steps: Floats, fade: float, rules: RegimeRules
    ) -> tuple[Ints, dict[int, int]]:
        """Return each row's entry, or -1, and the entry that each merged id has gone into."""
        self.entries["weight"] *= fade
        path, absorbed = np.empty(0, np.int64), dict[int, int]()
        n_parts = max(round(len(rows) / _ROWS_AT_ONCE), 1)
        for part in range(n_parts):
            part_rows = slice(len(rows) * part // n_parts, len(rows) * (part + 1) // n_parts)
            readings, ids = self.gauges.learn(rows[part_rows], gain, steps, rules), self.entries["label"]
            own_path, places = self._learn_part(rows[part_rows], weights[part_rows], readings, rules)
            path = np.append(places[path], own_path)
            absorbed = {cluster: int(places[entry]) for cluster, entry in absorbed.items()}
            gone = set(ids.tolist()) - {-1, *self.entries["label"].tolist()}
            absorbed |= {cluster: int(places[(ids == cluster).argmax()]) for cluster in gone}
        # A regime ages only while the stream is in it.
        shares = np.bincount(path + 1, minlength=len(self.entries) + 1)[1:] / len(rows)
        self.entries["rows"] = np.maximum(self.entries["rows"] * fade**shares, 1)
        return path, absorbed

    def _learn_part(
        self, rows: Floats, weights: Floats, readings: Floats, rules: RegimeRules
    ) -> tuple[Ints, Ints]:
        """Return each row's entry, and the new place of each old entry, followed by a -1."""
        floors, n_old = self.gauges.floors, len(self.entries)
        starts, stays = find_stays(readings, floors, rules)
        entries, traits = np.zeros(n_old + len(stays), REGIME), np.concatenate([self.traits, stays])
        entries[:n_old], entries["label"][n_old:] = self.entries, -1
        entries["rows"][n_old:] = entries["stay"][n_old:] = lengths = np.diff(starts)
        entries["family"][n_old:] = self.entries["family"].max(initial=0) + 1 + np.arange(len(stays))
        homes = match_stays(entries, traits, n_old, self.last, self.stay, floors, rules)

        is_kept = (homes == np.arange(len(entries))) & (entries["is_cluster"] > 0)
        present = np.unique(homes[[*[self.last] * (self.last >= 0), *range(n_old, len(entries))]])
        present, path = present[is_kept[present]], np.full(len(rows), -1)
        if len(present):
            path = np.append(present, -1)[
                decode(readings, build_table(traits[present], floors, rules), rules)
            ]
        note_visits(entries, path, int(homes[self.last]) if self.last >= 0 else -1, rules)
        is_kept[n_old:] &= entries["absence"][n_old:] < len(rows)
        last = homes[-1]
        is_unbroken = len(stays) == 1 and self.last >= 0 and homes[self.last] == last
        self.stay = float(lengths[-1]) + self.stay * is_unbroken
        is_kept[last] = True  # A stay that has only begun may yet become a regime.

        kept = np.flatnonzero(is_kept)
        if len(kept) > MAX_REGIMES:
            absence = np.where(
                kept == last, -1, entries["absence"][kept] * (1 - entries["is_protected"][kept])
            )
            kept = np.sort(kept[absence.argsort(kind="stable")[:MAX_REGIMES]])
        places = np.full(len(entries) + 1, -1)
        places[kept] = np.arange(len(kept))
        places[:-1] = places[homes]
        path, self.last = places[path], int(places[last])
        new_weights, means, variances = group_moments(rows, weights, path, len(kept))
        entries["weight"][kept], self.means, self.variances = pooled_moments(
            np.concatenate([self.means, means]),
            np.concatenate([self.variances, variances]),
            np.append(self.entries["weight"], new_weights),
            np.append(places[:n_old], np.arange(len(kept))),
            len(kept),
        )
        self.entries, self.traits = entries[kept], traits[kept]
        return path, np.append(places[:n_old], -1)

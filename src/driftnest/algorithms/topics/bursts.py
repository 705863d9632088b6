"""Episodes in text: many rows of one topic, or many alike that fit none, within a short stretch."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.storage.schema.topics import BURSTS, EPISODE, SEEN
from driftnest.tracking.alerts.alert import Alert

STRETCH = 100
_FEWEST, _RELATED = 8, 0.3


@SEEN.bind
class Seen(NamedTuple):
    key: int  # An id, -1 for none, or below that, a group of strangers.
    row: int
    time: float
    text: str
    content: Any  # Only for a stranger.


@EPISODE.bind
@dataclass(frozen=True)
class Episode:
    alert: Alert | None  # None if it is muted.
    bar: float  # The count in a stretch that began it.
    n_rows: int
    last: Seen


@BURSTS.bind
@dataclass
class Bursts:
    recent: list[Seen] = field(default_factory=list)
    episodes: dict[int, Episode] = field(default_factory=dict)

    def __copy__(self) -> Self:
        return replace(self, recent=list(self.recent), episodes=dict(self.episodes))

    def take(
        self,
        rows: list[Seen],
        kinship: Callable[[list[Any]], Floats],
        shares: dict[int, float],
        usual_share: Callable[[list[Any]], float],
    ) -> Iterator[tuple[Seen, int, float]]:
        """Yield a row, a key and a bar where an episode starts. Where one ends, the bar is 0."""
        rows, counts = self._grouped(rows, kinship), Counter(seen.key for seen in self.recent)
        for seen in rows:
            self.recent.append(seen)
            counts[key := seen.key] += 1
            if episode := self.episodes.get(key):
                self.episodes[key] = Episode(episode.alert, episode.bar, episode.n_rows + 1, seen)
            elif counts[key] >= _FEWEST and key != -1:
                usual = STRETCH * (usual_share(self._contents(key)) if key < -1 else shares.get(key, 0.0))
                if counts[key] >= (bar := max(3 * usual + 5 * usual**0.5 + 4, _FEWEST)):
                    if key < -1 and self._belongs_to_an_episode(key, kinship):
                        self.episodes[key] = Episode(None, bar, 0, seen)
                    else:
                        yield seen, key, bar
            if len(self.recent) > STRETCH:
                counts[key := self.recent.pop(0).key] -= 1
                if key in self.episodes and counts[key] < self.episodes[key].bar / 3 - 2:
                    yield seen, key, 0.0

    def follow(self, heir_of: Callable[[int], int], label_of: Callable[[Any], int]) -> None:
        """After a refresh, go on under the ids that merged topics and groups of strangers now have."""
        latest = {
            seen.key: seen.content for seen in self.recent if seen.key in self.episodes and seen.key < -1
        }
        found = {key: label_of(content) for key, content in latest.items()}
        keys = {seen.key for seen in self.recent}
        self._rekey({key: found[key] if found.get(key, -1) >= 0 else heir_of(key) for key in sorted(keys)})

    def renumber(self, new_ids: dict[int, int]) -> None:
        self._rekey({seen.key: new_ids.get(seen.key, min(seen.key, -1)) for seen in self.recent})

    def _contents(self, key: int) -> list[Any]:
        return [seen.content for seen in self.recent if seen.key == key and seen.content is not None]

    def _belongs_to_an_episode(self, key: int, kinship: Callable[[list[Any]], Floats]) -> bool:
        """Short texts on one subject may gather in two groups at first."""
        own, *others = map(self._contents, (key, *(other for other in self.episodes if other < -1)))
        return any(
            kinship(own + other)[: len(own), len(own) :].mean() > _RELATED
            for other in others
            if other and own
        )

    def _rekey(self, new_keys: dict[int, int]) -> None:
        """Two episodes never share a key, so each still gets its end."""
        episodes: dict[int, Episode] = {}
        for key in sorted(self.episodes, key=lambda key: new_keys.get(key, key) != key):
            if (new_key := new_keys.get(key, key)) in episodes or new_key == -1:
                new_key = new_keys[key] = -2 - self.episodes[key].last.row
            episodes[new_key] = self.episodes[key]
        self.episodes = episodes
        self.recent = [seen._replace(key=new_keys[seen.key]) for seen in self.recent]

    def _grouped(self, rows: list[Seen], kinship: Callable[[list[Any]], Floats]) -> list[Seen]:
        """Put each stranger with the group of recent strangers that is, on average, most like it."""
        earlier = [seen for seen in self.recent if seen.content is not None]
        places = [place for place, seen in enumerate(rows) if seen.content is not None]
        if not places:
            return rows
        strangers, rows = earlier + [rows[place] for place in places], list(rows)
        alike, numbers = kinship([seen.content for seen in strangers]), [seen.row for seen in strangers]
        keys = np.array([seen.key for seen in strangers])
        for own, place in enumerate(places, len(earlier)):
            near = slice(int(np.searchsorted(numbers, numbers[own] - STRETCH)), own)
            groups, members = np.unique(keys[near], return_inverse=True)
            sizes = np.bincount(members)
            means = np.bincount(members, alike[own, near]) / sizes
            merits = means * np.sqrt(sizes) * (means * np.sqrt(np.minimum(sizes, 4)) > 1)
            keys[own] = groups[merits.argmax()] if merits.any() else -2 - numbers[own]
            rows[place] = rows[place]._replace(key=int(keys[own]))
        return rows

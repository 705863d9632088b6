"""What topics and templates share: ids of their own, fading weights, and a description of each."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np

from driftnest.algorithms.topics.terms import terms_of
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.engine import Engine, Grouping, Refresh
from driftnest.storage.declare import Unsaved, saved
from driftnest.storage.kinds import Array, Kind, Map, Scope, real, require
from driftnest.storage.values import PLACE, TEXT, Count, Id, Time, Weight
from driftnest.tracking.identities import Identities
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Space, Summary

N_KEYWORDS = 8
N_EXAMPLES = 3
SHOWN_CHARACTERS = 500
_LEAST_WEIGHT = 0.5  # Of `min_cluster_size`. Below it, a topic that gets no rows is dormant.


class _Content(Kind):
    """A masked line, a unit vector, or the weights of terms."""

    terms = Map(TEXT, PLACE)
    vector = Array(real(-2, 2, "<f4"), "width")

    def dump(self, value: Any) -> Any:
        return self.terms.dump(value) if isinstance(value, dict) else value

    def check(self, plain: Any, scope: Scope) -> Any:
        kind = {str: TEXT, np.ndarray: self.vector}.get(type(plain), self.terms)
        return kind.check(plain, scope)


@saved
@dataclass(frozen=True)
class About:
    keywords: tuple[str, ...] = ()
    template: str | None = None
    texts: tuple[str, ...] = ()
    rows: tuple[Count, ...] = ()
    word_counts: dict[str, Count] = field(default_factory=dict)  # From which the keywords are chosen.


@saved
@dataclass(kw_only=True)
class TextEngine(Engine):
    """Its positions are pairs from `encoded`. The tracker gets ids from it, but no centers."""

    is_online = True
    early_refreshes = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768

    # Unlike other engines, those for text do not save these three.
    epsilon: Unsaved[float] = 0.0
    n_distances: Unsaved[int] = 0
    advice: Unsaved[str] = ""

    min_cluster_size: Unsaved[float]
    max_topics: Unsaved[int]
    texts: list[str] = field(default_factory=list)  # Of the open rows, as are the contents.
    contents: list[Annotated[Any, _Content()]] = field(default_factory=list)
    n_rows: Count = 0
    weights: dict[Id, Weight] = field(default_factory=dict)
    about: dict[Id, About] = field(default_factory=dict)
    current_ids: list[Id] = field(default_factory=list)
    absorbed: dict[Id, Id] = field(default_factory=dict)  # Since the last refresh.
    time: Time = 0.0
    parents: Unsaved[dict[int, int]] = field(default_factory=dict)  # Of the ids that this refresh split off.
    tracked: Unsaved[frozenset[int]] = frozenset()  # The tracker's ids, set before each refresh.

    @abstractmethod
    def settle(self, refresh: Refresh) -> Ints:
        """Learn the open rows, and return their ids. Window 0 comes several times, each from its start."""

    @abstractmethod
    def forget(self, protected: frozenset[int]) -> None:
        """Drop the lightest topics that are over the bound."""

    @abstractmethod
    def known_ids(self) -> set[int]: ...

    @abstractmethod
    def rename(self, new_ids: dict[int, int]) -> None: ...

    @abstractmethod
    def describe(self, cluster: int, texts: list[str]) -> About:
        """Return the keywords and the template of a cluster that these texts have just created."""

    def words_about(self, cluster: int) -> str:
        about = self.about.get(cluster, About())
        return about.template or ", ".join(about.keywords[:5])

    def likeness(self, pairs: np.ndarray) -> dict[int, float]:
        """Return each cluster's similarity to one text: by default, the Jaccard index of their terms."""
        terms = terms_of(pairs[0, 0]).keys()
        words = {cluster: terms_of(self.words_about(cluster)).keys() for cluster in self.about}
        return {cluster: len(terms & each) / max(len(terms | each), 1) for cluster, each in words.items()}

    def are_alike(self, contents: list[Any], others: list[Any]) -> Flags:
        return np.zeros((len(contents), len(others)), bool)

    def continued(self, pairs: np.ndarray | None) -> Flags | bool:
        """Tell which rows continue the record before them. None stands for the rows last held."""
        return False

    def least_severity(self, cluster: int) -> float:
        """Return how severe an alert about this cluster is by its words alone."""
        return 0.0

    def strange_score(self) -> float:
        """Return the score above which a text's label says little."""
        return 1.0

    def checked_width(self, pairs: np.ndarray) -> int | None:
        """Refuse contents of another kind than the earlier ones."""
        return None

    def hold(self, pairs: np.ndarray, weights: Floats, ids: IdAllocator) -> None:
        self.texts += pairs[:, 0].tolist()
        self.contents += pairs[:, 1].tolist()
        self.n_rows += len(pairs)

    def refresh(self, refresh: Refresh) -> Grouping:
        times = refresh.times[-refresh.n_new :]
        weights = refresh.weights[-refresh.n_new :]
        labels = self.settle(refresh)
        now = float(times[-1])
        fade = 2.0 ** (min(self.time - now, 0) * refresh.fade_rate) if refresh.window_number else 0.0
        fed, inverse = np.unique(labels, return_inverse=True)
        gains = np.bincount(inverse, weights * np.exp2((times - now) * refresh.fade_rate))
        totals = dict.fromkeys(self.known_ids(), 0.0)
        faded = ((cluster, weight * fade) for cluster, weight in self.weights.items())
        for cluster, weight in *faded, *zip(fed.tolist(), gains.tolist(), strict=True):
            cluster = self.heir_of(cluster)
            if cluster in totals:
                totals[cluster] += weight
        self.weights = dict(sorted(totals.items()))
        self.time = now
        heavy = {
            cluster for cluster, weight in totals.items() if weight >= _LEAST_WEIGHT * self.min_cluster_size
        }
        in_use = {*fed.tolist(), *map(self.heir_of, self.absorbed)} & totals.keys()
        self.current_ids = sorted(heavy | in_use)
        if refresh.closes:
            self.texts = []
            self.contents = []
            self.forget(refresh.protected | in_use)
            self.current_ids = sorted(self.known_ids().intersection(self.current_ids))
        groups = np.where(labels >= 0, np.searchsorted(self.current_ids, labels), -1)
        summary = self.current._replace(labels=np.arange(len(self.current_ids)))
        grouping = Grouping(summary, groups, dict(enumerate(self.current_ids)), self._identities())
        self.absorbed = {}
        self.parents = {}
        return grouping

    def heir_of(self, cluster: int) -> int:
        for _ in range(len(self.absorbed)):
            if cluster not in self.absorbed:
                break
            cluster = self.absorbed[cluster]
        return cluster

    @property
    def current(self) -> Summary:
        weights = np.array([max(self.weights.get(cluster, 0.0), 1e-9) for cluster in self.current_ids])
        nowhere = np.zeros((len(weights), 1))
        zeros = np.zeros(len(weights))
        return Summary(weights, nowhere, nowhere, zeros, zeros, np.array(self.current_ids, np.int64))

    def _identities(self) -> Identities:
        groups = {cluster: group for group, cluster in enumerate(self.current_ids)}
        heirs = {gone: self.heir_of(gone) for gone in self.absorbed}
        absorbed = {gone: groups[heir] for gone, heir in heirs.items() if heir in groups}
        sources = {groups[part]: parent for part, parent in self.parents.items() if part in groups}
        return Identities(dict(enumerate(self.current_ids)), absorbed, {*self.tracked, *groups}, sources)

    def adopt(self, summary: Summary, space: Space) -> None:
        """Drop the clusters that have ended. The others have their lasting ids already."""
        labels = summary.labels.tolist()
        self.current_ids = [
            cluster for cluster, label in zip(self.current_ids, labels, strict=True) if label >= 0
        ]

    def label_of(self, content: Any) -> int:
        pair = np.empty((1, 2), object)
        label = np.empty(1, np.int64)
        pair[0, 1] = content
        score = np.empty(1)
        self.predict(pair, label, score)
        return int(label[0]) if score[0] <= 0.5 else -1

    def relabel(self, new_ids: dict[int, int]) -> None:
        self.rename(new_ids)
        self.weights = {new_ids[old]: weight for old, weight in self.weights.items() if old in new_ids}
        self.about = {new_ids[old]: about for old, about in self.about.items() if old in new_ids}
        self.current_ids = sorted(new_ids[old] for old in self.current_ids)

    def __copy__(self) -> Self:
        return replace(self, texts=list(self.texts), contents=list(self.contents), about=self.about.copy())


def check_text_engine(engine: Any, settings: Any, ids: set[int], kind: Any, width: int) -> None:
    """Check the saved fields of a `TextEngine`, whose contents must have this type and, unless 0, width."""
    require(
        len(engine.texts) == len(engine.contents) == settings["n_open"], "the open texts differ in number"
    )
    require(engine.n_rows >= len(engine.texts), "too many texts are open")
    require(engine.current_ids == sorted(set(engine.current_ids)), "the ids are out of order")
    require(max([*ids, *engine.current_ids], default=-1) < settings["next_id"], "an id was never issued")
    for content in engine.contents:
        require(type(content) is kind and (not width or len(content) == width), "a text is of another kind")

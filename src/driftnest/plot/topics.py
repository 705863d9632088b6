"""A map of topics, laid out by the words that they share."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.manifold import smacof
from sklearn.metrics.pairwise import cosine_distances

from driftnest.model.estimator import StreamClusterer
from driftnest.plot.style import color_of

_MOST_TOPICS = 30


def topic_map(model: StreamClusterer, X: Any, ax: Any) -> Any:
    """A ring's area shows its topic's rows: those of ``X`` if it is given, and else all that it has had."""
    entries = {cluster: entry for cluster, entry in model.catalog_.items() if entry.state != "merged"}
    labels = None if X is None else model.predict(X)
    sizes = {
        cluster: entry.n_rows if labels is None else int(np.sum(labels == cluster))
        for cluster, entry in entries.items()
    }
    shown = [
        entries[cluster]
        for cluster in sorted(sizes, key=lambda each: -sizes[each])[:_MOST_TOPICS]
        if sizes[cluster]
    ]
    ax.set(xticks=[], yticks=[])
    ax.margins(0.15)
    if not shown:
        return ax
    texts = [" ".join([str(each.id), *each.profile.keywords * 3, *each.profile.examples]) for each in shown]
    gaps = cosine_distances(TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(texts))
    places = smacof(gaps, random_state=0, n_init=4)[0] if len(shown) > 1 else np.zeros((1, 2))
    areas = [40 + 900 * sizes[each.id] / sizes[shown[0].id] for each in shown]
    ax.scatter(*places.T, s=areas, c=[color_of(each.id) for each in shown], alpha=0.4)
    for entry, place in zip(shown, places, strict=True):
        words = entry.name or (entry.profile.template or ", ".join(entry.profile.keywords[:2]))[:30]
        ax.annotate(f"{entry.id} {words}", place, ha="center", va="center", fontsize=7, parse_math=False)
    return ax

import numpy as np
import pytest

from driftnest import AutoStream

SUBJECTS = "rocket orbit", "pasta sauce", "goal match"


def test_bertopic_gains_a_topic_when_the_stream_does():
    bertopic = pytest.importorskip("bertopic")
    from bertopic.dimensionality import BaseDimensionalityReduction
    from bertopic.vectorizers import OnlineCountVectorizer

    random = np.random.default_rng(0)
    centers = random.normal(size=(3, 384))
    topics = bertopic.BERTopic(
        umap_model=BaseDimensionalityReduction(),
        hdbscan_model=AutoStream(metric="cosine", window_size=500),
        vectorizer_model=OnlineCountVectorizer(),
    )
    counts = []
    for n_subjects in 2, 2, 3, 3:
        subjects = random.integers(n_subjects, size=500)
        topics.partial_fit([SUBJECTS[each] for each in subjects], random.normal(centers[subjects], 0.5))
        counts.append((topics.get_topic_info()["Count"] > 50).sum())
    assert counts == [2, 2, 3, 3]
    pytest.importorskip("hdbscan", reason="BERTopic's transform needs hdbscan, whatever the clusterer")
    for subject, topic in zip(SUBJECTS, topics.transform(list(SUBJECTS), centers)[0], strict=True):
        assert {word for word, _ in topics.get_topic(topic)[:2]} == set(subject.split())

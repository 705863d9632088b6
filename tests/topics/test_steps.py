"""Each compiled step, and each search among templates, against a plain version."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from driftnest import TopicStream
from driftnest.algorithms.topics import grouping, sparse, vectors
from driftnest.algorithms.topics.halving import halves
from driftnest.algorithms.topics.linkage import average_linkage
from driftnest.algorithms.topics.logs.index import Index
from driftnest.algorithms.topics.logs.patterns import MESSAGE, OPEN, SPAN, differences, fits, shared_ends
from tests.support import agreement
from tests.topics import reference


@pytest.fixture(params=range(8))
def random(request):
    return np.random.default_rng(request.param)


def some_terms(random, n_rows, n_columns=30):
    sizes = random.integers(9, size=n_rows)
    columns = np.concatenate([random.permutation(n_columns)[:size] for size in sizes])
    return sparse.Sparse(random.normal(size=len(columns)), columns, np.append(0, sizes.cumsum()), n_columns)


def some_texts(random, n_texts):
    rows = random.normal(random.normal(size=(4, 12))[random.integers(4, size=n_texts)], 0.9)
    return vectors.centered(rows, np.zeros(12))


def test_products_of_terms(random):
    left = some_terms(random, 20)
    right = some_terms(random, 13)
    likeness = vectors.Likeness(random.random(30) / 9)
    rows = reference.dense(left)
    expected = reference.products(rows, reference.dense(right), likeness.common)
    assert_allclose(likeness.products(left, right), expected, atol=1e-12)
    expected = reference.products(rows, rows, likeness.common).diagonal()
    assert_allclose(likeness.squared_lengths(left), expected, atol=1e-12)


def test_sums_of_terms_and_of_embeddings(random):
    rows = some_terms(random, 20)
    base = some_terms(random, 6)
    groups = random.integers(-1, 6, size=20)
    factors = random.random(20)
    expected = reference.sums_by(groups, factors, reference.dense(rows), reference.dense(base))
    assert_allclose(reference.dense(vectors.sums_by(groups, 6, rows, factors, base)), expected)
    assert_allclose(
        vectors.sums_by(groups, 6, reference.dense(rows), factors, reference.dense(base)), expected
    )


def test_only_the_heaviest_terms_are_kept(random):
    rows = some_terms(random, 20)
    expected = reference.dense(rows)
    expected[abs(expected) < np.sort(abs(expected))[:, [-3]]] = 0
    assert_array_equal(reference.dense(vectors.heaviest_terms(rows, 3)), expected)


@pytest.mark.parametrize("n_texts", [2, 20, 90])
def test_the_level_and_the_first_groups(random, n_texts):
    texts = some_texts(random, n_texts)
    similarities = texts @ texts.T
    assert grouping.measure_level(similarities) == pytest.approx(reference.level(similarities))
    assert agreement(average_linkage(similarities, 0.55), reference.average_linkage(similarities, 0.55)) == 1


def test_a_circle_of_nearest_neighbors_ends():
    similarities = np.eye(3) + 0.8 * np.roll(np.eye(3), 1, axis=1) + 0.7 * np.roll(np.eye(3), 2, axis=1)
    assert average_linkage(similarities, 0.5).tolist() == [0, 0, 0]


def test_reassigning(random):
    texts = some_texts(random, 40)
    of_texts = np.append(random.integers(-1, 6, size=39), 6)
    expected = reference.cosines(texts, of_texts, 7)
    groups = grouping.Groups(np.zeros((7, 12)), np.zeros(7), np.full(7, -1), of_texts)
    rules = grouping.FOR_EMBEDDINGS
    assert_allclose(grouping.reassign(groups, texts, np.zeros(40, bool), 0.5, rules), expected, atol=1e-6)
    joins = expected.max(axis=0) > rules.join * 0.5**0.5
    assert_array_equal(groups.of_texts, np.where(joins, expected.argmax(axis=0), -1))


def test_halving(random):
    texts = some_texts(random, 60)
    members = np.flatnonzero(random.random(60) < 0.6)
    side, pairs = halves(texts @ texts.T, members)
    expected_side, expected_pairs = reference.halves(texts[members] @ texts[members].T)
    assert_array_equal(side, expected_side)
    assert_allclose(pairs, expected_pairs)


def test_the_index_finds_what_comparing_with_every_template_does(random):
    def message(tokens):
        return "go", *map(str, random.choice(tokens, random.integers(2, 8))), "end"

    patterns = {cluster: message(["a", "b", "k=a", "k=" + OPEN, OPEN]) for cluster in range(300)}
    patterns |= {300: ("go", "a", "a", SPAN, "b", "end"), 301: ("go", "b", SPAN, "k=a", "end")}
    index = Index()
    for cluster, pattern in patterns.items():
        index.add(cluster, (MESSAGE, *pattern))
    for cluster in range(0, 301, 5):
        index.remove(cluster, (MESSAGE, *patterns.pop(cluster)))
    for _ in range(60):
        line = message(["a", "b", "k=a", "k=b"])
        siblings = {}
        cousins = {}
        for cluster, pattern in patterns.items():
            cousins.setdefault(shared_ends(pattern, line), []).append(cluster)
            if len(pattern) == len(line) and SPAN not in pattern:
                siblings.setdefault(differences(pattern, line, len(line) // 3), []).append(cluster)
        fitting = [cluster for cluster, pattern in patterns.items() if fits(pattern, line)]
        assert index.fitting((MESSAGE, *line)) == min(fitting, default=-1)
        assert index.siblings((MESSAGE, *line)) == {key: kin for key, kin in siblings.items() if key}
        assert index.cousins((MESSAGE, *line)) == {key: kin for key, kin in cousins.items() if key}


def test_unlike_lines_are_not_compared_with_each_other():
    words = np.random.default_rng(0).choice(
        [one + other for one in "ghjklmn" for other in "pqrstvw"], (600, 8)
    )
    with mock.patch("driftnest.algorithms.topics.logs.index.differences", wraps=differences) as compared:
        labels = TopicStream("log").fit([" ".join(row) for row in words]).labels_
    assert len(set(labels)) == 600
    assert compared.call_count < 5 * 600

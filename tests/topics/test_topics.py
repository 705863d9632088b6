"""TopicStream keeps the family's contract, with each kind of input."""

import io
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer

import driftnest
from driftnest import InputError, KeyedClusterer, RowError, TopicStream
from driftnest.algorithms.topics import grouping, vectors
from driftnest.algorithms.topics.sentences import sentence_encoder
from tests.support import agreement, check_event_grammar, feed, saved_bytes, state_of, subjects

KINDS = "words", "log", "sparse", "embeddings", "function"
MODEL = "Xenova/all-MiniLM-L6-v2"


def hashed(texts):
    return HashingVectorizer(n_features=2048, alternate_sign=False).transform(texts)


def inputs(kind, chosen):
    """Return an encoder, and rows on the chosen subjects."""
    random = np.random.default_rng(0)
    if kind == "log":
        return "log", [
            f"Mar 3 10:{row % 60} job[{row}]: {'step ' * each}took {row * 7} ms"
            for row, each in enumerate(chosen)
        ]
    if kind == "embeddings":
        return "words", random.normal(random.normal(size=(40, 96))[chosen], 0.8)
    texts = subjects(chosen)
    return hashed if kind == "function" else "words", hashed(texts) if kind == "sparse" else texts


def mixed(*phases, n_rows=1000):
    return np.concatenate(
        [np.random.default_rng(seed).choice(each, n_rows) for seed, each in enumerate(phases)]
    )


def calls(model, rows, n_rows, size, start=0):
    results = [
        (model.predict_and_learn(rows[row : min(row + size, n_rows)]), model.events_, model.alerts_)
        for row in range(start, n_rows, size)
    ]
    labels, scores = (np.concatenate([each[0][part] for each in results]).tolist() for part in (0, 1))
    return labels, scores, *([item for each in results for item in each[part]] for part in (1, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_topics_are_born_die_and_return_under_their_ids(kind):
    chosen = mixed([0, 1, 2], [0, 1, 2, 3], [0, 1, 2], [0, 1, 2, 3], n_rows=2000)
    encoder, rows = inputs(kind, chosen)
    model = TopicStream(encoder, window_size=250, half_life=200).fit(rows)
    assert agreement(model.labels_, chosen) > 0.98
    assert [event.kind for event in model.events_] == ["birth"] * 4 + ["death", "return"]
    assert check_event_grammar(model.events_) == set(model.clusters_) == {0, 1, 2, 3}
    assert agreement(model.predict(rows), chosen) > 0.98
    entry = model.catalog_[model.events_[-1].cluster]
    assert (entry.n_visits, set(chosen[list(entry.profile.example_rows)])) == (2, {3})
    if kind in ("words", "function"):
        assert all(word.startswith("s3w") for word in entry.profile.keywords)
        assert list(entry.profile.examples) == [rows[row] for row in entry.profile.example_rows]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(size=st.integers(1, 700), stop=st.integers(1, 1200))
def test_cuts_and_restarts_change_nothing(kind, size, stop):
    chosen = mixed([0, 1, 2], n_rows=1300)
    chosen[590:630] = 5
    encoder, rows = inputs(kind, chosen)
    whole, model = (TopicStream(encoder, window_size=200, alerts=True) for _ in range(2))
    expected, early = calls(whole, rows, 1300, 1300), calls(model, rows, stop, size)
    model = driftnest.load(io.BytesIO(saved_bytes(model))).set_params(encoder=encoder)
    late = calls(pickle.loads(pickle.dumps(model)), rows, 1300, size, stop)
    assert tuple(first + second for first, second in zip(early, late, strict=True)) == expected
    assert [alert.kind for alert in expected[3]] == ["new", "over"]
    assert 590 < expected[3][0].raised_row < 630


@pytest.mark.parametrize("kind", ["words", "log"])
def test_an_interrupted_call_leaves_a_model_that_goes_on(kind, monkeypatch):
    encoder, rows = inputs(kind, mixed([0, 1], [0, 1, 2], n_rows=300))
    whole, model = (TopicStream(encoder, window_size=200).partial_fit(rows[:290]) for _ in range(2))
    for stop in 350, 600:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(type(model.stream_), "name_rows", lambda *_: 1 / 0)
            model.partial_fit(rows[290:stop])
    assert state_of(model.partial_fit(rows[290:])) == state_of(whole.partial_fit(rows[290:]))


def test_a_named_topic_comes_back_and_a_muted_one_is_silent():
    chosen = mixed(range(8), n_rows=30_000)
    for start, subject in (1500, 20), (2500, 21), (20_400, 20), (24_400, 21):
        chosen[start : start + 160 : 2] = subject
    texts, model = subjects(chosen), TopicStream(alerts=True)
    first = model.partial_fit(texts[:5000]).alerts_
    assert [alert.kind for alert in first] == ["new", "over"] * 2
    assert 'many texts like "s20w' in first[0].summary
    model.annotate(outage := model.labels_[1500], name="outage").annotate(model.labels_[2500], muted=True)
    told = [(alert.kind, alert.cluster, alert.name) for alert in model.partial_fit(texts[5000:]).alerts_]
    assert told == [("back", outage, "outage"), ("over", outage, "outage")]


@pytest.mark.parametrize("window_size", [200, 1000])
def test_one_dominant_topic_raises_no_alert_until_another_comes(window_size):
    model = TopicStream(alerts=True, window_size=window_size).partial_fit(subjects([0] * 4000 + [1] * 40))
    assert [(alert.kind, alert.row) for alert in model.alerts_] == [("new", pytest.approx(4000, abs=12))]


def test_keys_timestamps_and_weights():
    chosen = mixed([0, 1], n_rows=1200)
    texts, keys = subjects(chosen), ["a", "b"] * 600
    keyed = KeyedClusterer(TopicStream(hashed, window_size=200)).partial_fit(
        texts, keys, timestamps=np.arange(1200)
    )
    alone = TopicStream(hashed, window_size=200).predict_and_learn(
        texts[::2], timestamps=np.arange(0, 1200, 2)
    )[0]
    np.testing.assert_array_equal(keyed.labels_[::2], alone)
    assert [event.kind for event in keyed.models_["a"].advance(10**7).events_] == ["death"] * 2
    model = clone(TopicStream(window_size=200)).partial_fit(texts, sample_weight=chosen)
    assert len(model.clusters_) == 1


def test_odd_texts_get_sensible_labels():
    groups = [
        ["我的信用卡被拒绝了", "信用卡付款被拒绝", "为什么信用卡被拒绝"],
        ["пароль не работает", "забыл пароль", "сбросить ПАРОЛЬ"],
        ["मेरा खाता बंद है", "खाता बंद क्यों है", "खाता बंद हो गया"],
        ["🔥🔥", "🔥", "🔥 🔥🔥"],
        ["Thanks!"] * 3,
        ["refund my order " + "please " * 150_000, "order refund", "refunds of orders"],
    ]
    texts = [text for group in groups for text in group] * 10 + ["", None, "  ", float("nan"), "?!", "\ud800"]
    model = TopicStream().partial_fit(texts)
    labels = driftnest.load(io.BytesIO(saved_bytes(model))).flush().labels_
    assert agreement(labels[:180], np.tile(np.repeat(range(6), 3), 10)) == 1
    assert (labels[:180].min(), set(labels[180:])) == (0, {-1})
    assert set(TopicStream().fit([""] * 5).labels_) == set(TopicStream("log").fit([" "]).labels_) == {-1}


@pytest.mark.parametrize(
    "wrap", [np.array, pd.Series, pa.array, iter, lambda texts: pd.DataFrame({"body": texts})]
)
def test_any_sequence_of_texts_will_do(wrap):
    texts = subjects(mixed([0, 1], n_rows=100))
    np.testing.assert_array_equal(TopicStream().fit(wrap(texts)).labels_, TopicStream().fit(texts).labels_)


def test_wrong_input_is_refused_and_changes_nothing():
    model = TopicStream().partial_fit(["a text"])
    before = state_of(model)
    for rows, error in ("one text", InputError), (["fine", 7], RowError), (np.ones((2, 5)), InputError):
        with pytest.raises(error):
            model.partial_fit(rows)
    assert state_of(model) == before
    with pytest.raises(InputError, match="gave 1 rows for 2"):
        TopicStream(lambda _: [[1.0]]).fit(["a", "b"])
    with pytest.raises(InputError, match="must be words, log"):
        TopicStream("wrods").fit(["a"])


@pytest.mark.parametrize("encoder", ["words", "log"])
def test_memory_is_bounded_on_endless_new_words(encoder, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_TERMS", 2000)
    monkeypatch.setattr("driftnest.tracking.catalog.MAX_ENTRIES", 20)
    monkeypatch.setattr("driftnest.tracking.retirement.MAX_MICRO_CLUSTERS", 20)
    model, random, sizes = TopicStream(encoder, max_topics=20, window_size=200), np.random.default_rng(0), []
    for _ in range(40):
        words = ["".join(letters) for letters in random.choice(list("bcdfghjklm"), (400, 9))]
        model.partial_fit(
            [f"{words[row % 10]} {words[10 + row % 10]} {words[20 + row]}" for row in range(200)]
        )
        sizes.append(len(state_of(model)))
    assert max(sizes[25:]) < 1.2 * max(sizes[5:20])


@given(seed=st.integers(0, 999))
def test_merging_matches_the_plain_version(seed):
    random, rules, level = np.random.default_rng(seed), grouping.FOR_EMBEDDINGS, 0.4
    texts = vectors.centered(
        random.normal(random.normal(size=(3, 8))[random.integers(3, size=24)], 0.7), np.zeros(8)
    )
    members = [[2 * pair, 2 * pair + 1] for pair in range(12)]

    def within(rows):
        pairs = [texts[one] @ texts[other] for one in rows for other in rows if one != other]
        return max((sum(pairs) + rules.prior * level) / (len(pairs) + rules.prior), 1e-9)

    while len(members) > 1:
        pairs = [(one, other) for one in members for other in members if one < other]
        best, one, other = max(
            ((texts[a] @ texts[b].T).mean() / (within(a) * within(b)) ** 0.5, a, b) for a, b in pairs
        )
        if best <= rules.merge:
            break
        members = [each for each in members if each not in (one, other)] + [one + other]
    groups = grouping.Groups(np.zeros((12, 8)), np.zeros(12), np.full(12, -1), np.arange(24) // 2)
    grouping.merge_groups(groups, texts, level, rules)
    found = [np.flatnonzero(groups.of_texts == group).tolist() for group in range(len(groups.ids))]
    assert sorted(found) == sorted(map(sorted, members))


def test_a_sentence_encoder_joins_texts_that_share_no_word():
    try:
        sentence_encoder(MODEL, bool(os.environ.get("CI")))
    except InputError as error:
        pytest.fail(str(error)) if os.environ.get("CI") else pytest.skip(f"{MODEL} has not been downloaded")
    texts = [
        f"{start} {thing}"
        for start in ("I lost my", "where is my", "help with my", "a question on my")
        for thing in ("car", "automobile", "vehicle", "puppy", "dog", "doggy")
    ]
    labels, _ = feed(model := TopicStream(MODEL, window_size=24, min_cluster_size=4), texts)
    assert not set(labels.reshape(4, 6)[:, :3].ravel()) & set(labels.reshape(4, 6)[:, 3:].ravel())
    assert len(set(labels[:3])) == len(set(labels[3:6])) == 1
    assert len(saved_bytes(model)) < 100_000
    assert list(
        driftnest.load(io.BytesIO(saved_bytes(model))).predict(["I lost my truck", "I lost my hound"])
    ) == [
        labels[0],
        labels[3],
    ]


def test_a_loaded_model_downloads_nothing(monkeypatch):
    hub, asked = pytest.importorskip("huggingface_hub"), []
    monkeypatch.setattr(
        hub, "snapshot_download", lambda *_, local_files_only, **__: asked.append(local_files_only) or 1 / 0
    )
    data = saved_bytes(TopicStream("someone/something"))
    assert b"someone/something" in zipfile.ZipFile(io.BytesIO(data)).read("model.json")
    with pytest.raises(InputError, match="is not on this machine"):
        driftnest.load(io.BytesIO(data)).partial_fit(["a text"])
    with pytest.raises(InputError, match="cannot be fetched"):
        driftnest.load(io.BytesIO(data)).fetch_encoder()
    assert asked == [True, False]


def with_filler(chosen):
    random, often = np.random.default_rng(0), 1 / np.arange(1, 26)
    fillers = (random.choice(25, random.integers(8, 16), p=often / often.sum()) for _ in chosen)
    return [
        " ".join(
            [*(f"s{subject}w{word}" for word in random.choice(8, 3, False)), *(f"f{word}" for word in filler)]
        )
        for subject, filler in zip(chosen, fillers, strict=True)
    ]


def test_filler_is_learned_and_kept_out_of_keywords():
    chosen = mixed(range(5), n_rows=1500)
    model = TopicStream().fit(with_filler(chosen))
    assert agreement(model.labels_, chosen) > 0.98
    assert {word[0] for entry in model.catalog_.values() for word in entry.profile.keywords} == {"s"}


def test_one_subject_stays_one_topic_and_draws_a_warning():
    with pytest.warns(driftnest.DriftnestWarning, match="One topic takes nearly everything"):
        assert set(TopicStream().fit(with_filler([0] * 1000)).labels_) <= {-1, 0}

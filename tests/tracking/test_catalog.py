"""The catalog against the labels that it counts, and how names last."""

import io

import numpy as np
import pytest

import driftnest
from driftnest import ACSC, InputError, KeyedClusterer
from driftnest.tracking import catalog
from tests.support import A, B, C, blobs, saved_bytes


def phases(*lists, n_rows=1000):
    return np.vstack([blobs(centers, n_rows, seed=seed)[0] for seed, centers in enumerate(lists)])


def test_an_entry_describes_a_whole_life(estimator):
    rows = phases([A, B], [A, B, C], [A, B], [A, B, C], [A, B], n_rows=12_000)
    model = estimator().partial_fit(rows, timestamps=np.arange(len(rows)) * 2.0)
    visitor = np.bincount(model.labels_[rows[:, 1] > 5] + 1).argmax() - 1
    own, entry = np.flatnonzero(model.labels_ == visitor), model.catalog_[visitor]
    assert (entry.first_row, entry.last_row, entry.last_time, entry.n_rows) == (
        own[0],
        own[-1],
        own[-1] * 2,
        len(own),
    )
    assert entry.n_visits == 1 + np.count_nonzero(np.diff(own) > 1000)
    np.testing.assert_allclose(entry.profile.center, rows[own].mean(axis=0), atol=0.4)
    np.testing.assert_allclose(entry.profile.spread, rows[own].std(axis=0), rtol=0.2, atol=0.2)
    assert entry.profile.contrasts[0].feature == 1
    np.testing.assert_array_equal(entry.profile.examples, rows[list(entry.profile.example_rows)])
    assert sum(each.n_rows for each in model.catalog_.values()) == np.count_nonzero(model.labels_ >= 0)


def test_a_named_cluster_is_never_the_one_forgotten(monkeypatch):
    monkeypatch.setattr(catalog, "MAX_ENTRIES", 10)
    model = ACSC(1.0, window_size=100).partial_fit(rows := blobs([A], 300, spread=0.1)[0])
    model.annotate(first := model.predict([A])[0], name="first", muted=True)
    model.partial_fit(phases(*([(20.0 * place, 50)] for place in range(40)), n_rows=300))
    entries = driftnest.load(io.BytesIO(saved_bytes(model))).catalog_
    assert len(entries) <= 12
    assert (entries[first].name, entries[first].muted, entries[first].state) == ("first", True, "dormant")
    assert np.mean(model.partial_fit(rows).labels_ == first) > 0.9


def test_a_name_passes_to_an_unnamed_absorber_but_muting_does_not():
    model = ACSC(1.5, window_size=200).partial_fit(blobs([A, (5, 0)], 1000, shares=[0.7, 0.3])[0])
    ids = set(model.predict([A, (5, 0)]).tolist())
    model.partial_fit(phases(*([A, (max(place, 0), 0)] for place in np.arange(5, -3, -0.25)), n_rows=200))
    [small] = [cluster for cluster in ids if model.catalog_[cluster].state == "merged"]
    [large], entries = ids - {small}, model.annotate(small, name="small", muted=True).catalog_
    assert entries[small].merged_into == large
    assert (entries[large].name, entries[large].muted) == ("small", False)
    assert model.annotate(large, name="own").catalog_[large].name == "own"


@pytest.mark.parametrize(
    "wrong", [{"cluster": 99}, {"cluster": "0"}, {"name": 7}, {"name": "x" * 201}, {"muted": "no"}]
)
def test_a_wrong_note_is_refused(wrong):
    with pytest.raises(InputError):
        ACSC(1.0).partial_fit(blobs()[0]).annotate(**{"cluster": 0} | wrong)


def test_a_key_that_expired_gets_new_ids(estimator):
    keyed = KeyedClusterer(estimator(window_size=100), max_idle=200)
    before = set(keyed.partial_fit(blobs([A, B], 500)[0], ["a"] * 500).labels_) - {-1}
    keyed = driftnest.load(io.BytesIO(saved_bytes(keyed.partial_fit(blobs([A], 300)[0], ["b"] * 300))))
    after = set(keyed.partial_fit(blobs([C, (9, 9)], 500)[0], ["a"] * 500).labels_) - {-1}
    assert min(after) > max(before)

"""The tracker on hand-made summaries. A cluster is a list of (position, weight) on a line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftnest.storage.declare import schema_of
from driftnest.tracking import changes, retirement
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.identities import Identities
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.track_table import CURRENT, DEAD
from driftnest.tracking.tracker import Tracker
from tests.support import check_event_grammar
from tests.tracking import reference

LEFT, RIGHT, FAR = [(0, 70)], [(1.5, 30)], [(50, 20)]
BOTH = [(0.45, 100)]


def summary_of(clusters):
    micro = np.array(
        [(*each, group) for group, cluster in enumerate(clusters) for each in cluster], float
    ).reshape(-1, 3)
    places, ones = micro[:, :1].copy(), np.ones(len(micro))
    return Summary(micro[:, 1].copy(), places, 0 * places, 0 * ones, 1.2 * ones, micro[:, 2].astype(np.int64))


def track(tracker, catalog, first_row, summaries, row_groups, gains, early=None, own=None):
    """Give windows of 100 rows to the compiled tracker as one run. Return each one's ids, and the events."""
    whole, n_rows = Summary._make(map(np.concatenate, zip(*summaries, strict=True))), 100 * len(summaries)
    bounds, spaces = (
        np.cumsum([0, *(len(each.labels) for each in summaries)]),
        np.array([[[0.0], [gain]] for gain in gains]),
    )
    rows = (
        np.concatenate(row_groups),
        first_row + np.arange(float(n_rows)),
        np.zeros((0, 1)),
        np.empty(n_rows, np.int64),
    )
    run = Run(whole, bounds, spaces, *rows, np.empty(bounds[-1], np.int64), first_row, 100, True, False, True)
    ids, events, start = [[] for _ in summaries], [], 0
    while start < len(summaries):
        confirmed, seen, start = tracker.update(catalog, run, start, early or {}, own)
        events += tracker.events_of(confirmed, {})
        for window, cluster in seen.groups[["window", "id"]].tolist():
            ids[window].append(cluster)
    return ids, events


def play(*windows):
    tracker, groups = (
        Tracker.start(150, np.ones(1)),
        [np.minimum(np.arange(100), len(each) - 1) for each in windows],
    )
    return *track(
        tracker, Catalog.start(1), 0, list(map(summary_of, windows)), groups, [1.0] * len(windows)
    ), tracker


def story(events):
    return [(event.kind, event.cluster, event.related, event.row) for event in events]


def test_an_id_shows_at_once_and_its_birth_is_dated_back():
    ids, events, _ = play([LEFT], [LEFT], [LEFT, FAR], [FAR, LEFT])
    assert ids == [[0], [0], [0, 1], [1, 0]]
    assert story(events) == [("birth", 0, (), 0), ("birth", 1, (), 201)]


def test_the_larger_part_keeps_the_id_in_a_split():
    ids, events, _ = play([BOTH], [BOTH], [RIGHT, LEFT], [RIGHT, LEFT])
    assert ids[-1] == [1, 0]
    assert story(events)[1:] == [("split", 0, (1,), 200)]


def test_the_larger_part_keeps_the_id_in_a_merge_and_the_other_is_gone():
    apart, together = [RIGHT, LEFT], [[(1.0, 100)]]
    ids, events, _ = play(apart, apart, together, together, apart, apart)
    assert ids[3:] == [[1], [2, 1], [2, 1]]
    assert story(events)[2:] == [("merge", 1, (0,), 200), ("split", 1, (2,), 400)]


def test_a_dead_cluster_returns_under_its_id():
    ids, events, _ = play(*[[LEFT, FAR]] * 2, *[[LEFT]] * 3, [LEFT, FAR], [LEFT], *[[LEFT, FAR]] * 2)
    assert ids[5] == ids[-1] == [0, 1]
    assert story(events)[2:] == [("death", 1, (), 200), ("return", 1, (), 501)]


def test_a_flicker_raises_nothing_if_it_labels_few_rows(monkeypatch):
    monkeypatch.setattr(changes, "UNANNOUNCED", 1)
    usual = [LEFT, RIGHT]
    for flicker in ([LEFT], [], [BOTH], [LEFT, RIGHT, FAR], [[(-0.3, 40)], [(0.3, 30)], RIGHT]):
        ids, events, _ = play(usual, usual, flicker, usual, usual, usual)
        assert ids[3] == [0, 1]
        assert [event.kind for event in events] == ["birth", "birth"]


def test_a_flicker_with_many_rows_is_announced_and_keeps_its_id():
    ids, events, _ = play([LEFT], [LEFT], [LEFT, FAR], [LEFT], [LEFT], [LEFT, FAR], [LEFT, FAR])
    assert ids[2] == ids[-1] == [0, 1]
    assert story(events)[1:] == [("birth", 1, (), 201), ("death", 1, (), 300), ("return", 1, (), 501)]


def test_a_drifting_cluster_keeps_its_id():
    ids, events, _ = play(*[[[(step, 50)]] for step in range(30)])
    assert (ids[-1], len(events)) == ([0], 1)


def test_the_memory_of_the_dead_is_bounded(monkeypatch):
    monkeypatch.setattr(retirement, "MAX_MICRO_CLUSTERS", 5)
    visit = lambda place: [[[(10 * place, 9)]]] * 2  # noqa: E731
    ids, _, tracker = play(*(window for place in [*range(20), 17, 0] for window in visit(place)))
    assert len(tracker.footprints(DEAD).owners) == tracker.track_table.entries["is_retired"].sum() == 5
    assert (ids[-3], ids[-1]) == ([17], [20])


micro_cluster = st.tuples(st.integers(0, 7), st.integers(1, 50))


@given(
    st.lists(
        st.tuples(st.lists(st.lists(micro_cluster, min_size=1, max_size=3), max_size=4), st.integers(1, 3)),
        min_size=5,
        max_size=25,
    )
)
def test_any_history_tells_a_consistent_story(scenes):
    ids, events, tracker = play(*(clusters for clusters, repeats in scenes for _ in range(repeats)))
    assert all(len(set(window)) == len(window) for window in ids)
    assert check_event_grammar(events) == set(tracker.confirmed)


def random_window(random, homes):
    """Clusters wander, come and go, starve and join. One may have more places than a retired_track keeps."""
    homes += random.normal(0, 0.4, len(homes))
    present = homes[random.random(len(homes)) < 0.65]
    clusters = [
        [
            (home + random.normal(0, 0.7), random.uniform(1, 50))
            for _ in range(random.choice([1, 1, 2, 3, 4, 60]))
        ]
        for home in present
    ]
    if len(clusters) > 1 and random.random() < 0.3:
        clusters[0] += clusters.pop()
    shares = random.dirichlet(np.full(len(clusters) + 1, 0.4))
    return summary_of(clusters), random.choice(np.arange(-1, len(clusters)), 100, p=shares)


def random_word(random, plain, n_groups):
    """Return what an algorithm might say of ids: those that it issued early, and those that it recognizes."""
    known = random.permutation(sorted(plain.tracks.keys() | plain.retirement.retired_tracks.keys())).tolist()
    groups = random.permutation(n_groups).tolist()
    early = dict.fromkeys(groups[-1:], plain.next_id + 1)
    ids, absorbed = (
        dict(zip(groups[:2], known, strict=False)),
        dict.fromkeys(known[2:3], groups[0] if groups else -1),
    )
    sources = dict(zip(groups[2:3], known[:1], strict=False))
    return early, Identities(ids, absorbed, set(known[:4]), sources) if random.random() < 0.7 else None


def same_places(ours, plain):
    plain = plain.select(plain.owners >= 0)
    return ours.owners.tolist() == plain.owners.tolist() and all(map(np.allclose, ours, plain))


@pytest.mark.parametrize("seed", range(40))
def test_the_compiled_tracker_matches_the_plain_one(seed, monkeypatch):
    random, patience, first_row, gain = np.random.default_rng(seed), (50, 150, 250)[seed % 3], 0, 1.0
    for module in retirement, reference:
        monkeypatch.setattr(module, "MAX_MICRO_CLUSTERS", 120 if seed % 2 else 2048)
    tracker, plain = Tracker.start(patience, np.ones(1)), reference.Tracker.start(patience, np.ones(1))
    catalog, homes = Catalog.start(1), random.uniform(0, 25, 6)
    for _ in range(15):
        summaries, groups = zip(
            *(random_window(random, homes) for _ in range(random.choice([1, 1, 5]))), strict=True
        )
        gains = [gain := gain * random.choice([1, 1, 1, 1.3, 0.77]) for _ in summaries]
        early, own = {}, None
        if len(summaries) == 1 and seed % 4 > 1:
            early, own = random_word(random, plain, summaries[0].labels.max(initial=-1) + 1)
            tracker.ids.next_id = plain.next_id = plain.next_id + 2
        tracker.protected = plain.retirement.protected = frozenset([0, 3])
        ids, events = track(tracker, catalog, first_row, summaries, groups, gains, early, own)
        expected = []
        for summary, own_groups, own_gain, own_ids in zip(summaries, groups, gains, ids, strict=True):
            span = reference.Span(first_row, first_row + np.arange(100.0), own_groups, 100)
            found, raised = plain.update(
                summary, Space(np.zeros(1), np.full(1, own_gain)), span, early, 0, own
            )
            assert own_ids == found[:-1].tolist()
            first_row, expected = first_row + 100, expected + raised
        assert events == expected
        if random.random() < 0.1:
            ending, when = sorted(plain.tracks), (first_row, float(first_row))
            assert set(tracker.expire(ending, *when, catalog)) == set(plain.expire(ending, *when))
        stored = schema_of(Tracker).dump(tracker)
        loaded = schema_of(Tracker).load(stored)
        assert loaded.living == sorted(plain.tracks)
        assert loaded.track_table.state["n_unannounced"] == plain.n_unannounced
        retired = loaded.track_table.entries[loaded.track_table.entries["is_retired"] > 0]
        assert retired[["id", "retired_birth_time", "is_announced", "retired_rows"]].tolist() == [
            (cluster, each.birth_time, each.is_announced, each.n_rows)
            for cluster, each in sorted(plain.retirement.retired_tracks.items())
        ]
        assert same_places(loaded.footprints(CURRENT), plain.footprints)
        assert same_places(loaded.footprints(DEAD), plain.retirement.footprints)
        assert sorted(tracker.past({1}, 30).owners) == sorted(plain.past({1}, 30).owners)
        tracker = loaded if seed % 5 < 2 else tracker

"""The tracker on hand-made summaries. A cluster is a list of (position, weight) on a line."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftnest.tracking import graveyard
from driftnest.tracking import tracker as tracker_module
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import Span, Tracker
from tests.support import check_event_grammar

LEFT, RIGHT, FAR = [(0, 70)], [(1.5, 30)], [(50, 20)]
BOTH = [(0.45, 100)]


def play(*windows):
    tracker, ids, events = Tracker.start(150, np.ones(1)), [], []
    for number, clusters in enumerate(windows):
        micro = np.array(
            [(*each, group) for group, cluster in enumerate(clusters) for each in cluster], float
        ).reshape(-1, 3)
        places, ones = micro[:, :1].copy(), np.ones(len(micro))
        summary = Summary(
            micro[:, 1].copy(), places, 0 * places, 0 * ones, 1.2 * ones, micro[:, 2].astype(np.int64)
        )
        span = Span(
            100 * number, 100.0 * number + np.arange(100), np.minimum(np.arange(100), len(clusters) - 1), 100
        )
        found, new_events = tracker.update(summary, Space(np.zeros(1), np.ones(1)), span, {}, 0)
        ids.append(found[:-1].tolist())
        events += new_events
    return ids, events, tracker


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
    monkeypatch.setattr(tracker_module, "_UNANNOUNCED", 1)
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
    monkeypatch.setattr(graveyard, "MAX_MICRO_CLUSTERS", 5)
    visit = lambda place: [[[(10 * place, 9)]]] * 2  # noqa: E731
    ids, _, tracker = play(*(window for place in [*range(20), 17, 0] for window in visit(place)))
    assert len(tracker.graveyard.footprints.owners) == len(tracker.graveyard.graves) == 5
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
    assert check_event_grammar(events) == {
        key for key, track in tracker.tracks.items() if track.arrival is None
    }

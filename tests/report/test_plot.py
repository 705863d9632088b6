import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from driftnest import ACSC, CNDenStream, InputError, KeyedClusterer, datasets, plot
from tests.support import blobs, feed


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("n_features", [1, 2, 30])
def test_a_map_keeps_clusters_apart_and_names_them(estimator, ax, n_features):
    rows = blobs(np.eye(3, n_features) * 10 + [[0], [0], [-10]], 1500)[0]
    model = estimator().fit(rows)
    assert plot.cluster_map(model, rows, ax=ax) is ax
    assert sorted(int(text.get_text()) for text in ax.texts) == list(model.clusters_)
    assert sum(len(each.get_offsets()) for each in ax.collections) == 1500 + len(model.micro_clusters_)
    assert np.ptp([text.xy for text in ax.texts], axis=0).max() > 9


def test_features_are_chosen_by_name_and_shown_as_text(ax):
    frame = pd.DataFrame(blobs([(0, 5, 9), (4, 1, 20)])[0], columns=["a", r"$\bad$", "c"])
    model = ACSC().fit(frame)
    plot.cluster_map(model, features=["c", r"$\bad$"], ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), model.micro_clusters_.centers[:, [2, 1]])
    with pytest.raises(InputError, match="two names or positions"):
        plot.cluster_map(model, features=["a", "d"], ax=ax)


def test_the_network_shows_every_link(ax):
    model = CNDenStream(0.2).fit(blobs()[0])
    plot.network(model, ax=ax)
    assert sum(len(lines.get_segments()) for lines in ax.collections[:2]) == len(model.network_.links) > 10
    with pytest.raises(InputError, match="no network"):
        plot.network(ACSC().fit(blobs()[0]), ax=ax)


def test_the_timeline_marks_every_event(ax):
    labels, events = feed(ACSC(0.1), datasets.drifting_rbf(30_000, change_every=5000).arrays()[0])
    plot.timeline(labels, events, ax=ax)
    marked = {each.get_label(): each.get_offsets()[:, 0].tolist() for each in ax.collections}
    assert marked == {kind: [e.row for e in events if e.kind == kind] for kind in {e.kind for e in events}}
    assert len(marked) == 5


def test_a_notebook_shows_the_clusters_with_names_as_text(estimator):
    frame = pd.DataFrame(blobs()[0], columns=["<b>x", "y"])
    assert estimator()._repr_html_() is None
    assert list(estimator()._repr_mimebundle_()) == ["text/plain"]
    html = estimator().fit(frame)._repr_mimebundle_()["text/html"]
    assert (html.count("<tr>"), "<b>" in html, "&lt;b&gt;x" in html) == (4, False, True)
    assert (
        "<td>&lt;i&gt;</td><td>3,000</td>"
        in KeyedClusterer(estimator()).partial_fit(frame, ["<i>"] * 3000)._repr_html_()
    )

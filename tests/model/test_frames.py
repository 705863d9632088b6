"""The library on data frames gives what the command gives."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import driftnest
from driftnest import ACSC, AutoStream, DriftnestWarning, InputError, TopicStream, plot
from tests.support import agreement, blobs, fleet_readings, saved_bytes, subjects


def flows(n_rows=6000, seed=0):
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "Dur": random.normal(np.array([0.01, 0.5, 0.9])[kinds], 0.003).round(4),
            "TotBytes": random.lognormal(np.array([5, 9, 5])[kinds], 0.4).astype(int),
            "Proto": np.array(["udp", "tcp", "tcp"])[kinds],
        }
    )


@pytest.mark.parametrize("columns", [["Dur", "TotBytes"], ["Dur", "TotBytes", "Proto"]])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_gives_the_labels_of_its_file(tmp_path, columns, kind):
    frame = kind(flows()[columns].to_dict("list"))
    flows()[columns].to_csv(tmp_path / "in.csv", index=False)
    labels = driftnest.run(tmp_path / "in.csv", tmp_path / "out.csv").to_frame("rows").cluster
    model = AutoStream().partial_fit(frame[:3000])
    model.alerts, first = True, model.labels_
    model.partial_fit(frame[3000:4000]).save(file := io.BytesIO())
    rest = driftnest.load(io.BytesIO(file.getvalue())).partial_fit(frame[4000:]).labels_
    assert (
        [*first, *model.labels_, *rest]
        == labels.tolist()
        == driftnest.run(frame).to_frame("rows").cluster.tolist()
    )
    assert labels.nunique() >= 3


def test_numbers_keep_their_places_and_may_be_taken_as_they_are():
    frame = flows()[["Dur", "TotBytes"]]
    with pytest.warns(DriftnestWarning, match="left out: 'id'"):
        model = AutoStream().fit(frame.assign(id=range(len(frame))))
    assert model.cluster_centers_.shape[1] == 3
    assert agreement(model.labels_, AutoStream().fit(frame).labels_) > 0.98
    np.testing.assert_array_equal(
        AutoStream(scale="none").fit(frame).labels_, AutoStream().fit(frame.to_numpy()).labels_
    )


def test_copies_of_a_model_take_the_columns_as_they_are_too():
    frame, model = flows(600)[["Dur", "TotBytes"]], AutoStream(scale="none")
    keys, saved = ["a"] * len(frame), io.BytesIO(saved_bytes(model))
    copies = (
        driftnest.KeyedClusterer(model).partial_fit(frame, keys).models_["a"],
        driftnest.FleetClusterer(model).partial_fit(frame, keys).model,
        driftnest.load(saved).partial_fit(frame),
    )
    assert [each.scale_.tolist() for each in copies] == [[1, 1]] * 3


@pytest.mark.parametrize(
    "options", [{}, {"key": "site"}, {"key": "site", "fleet": True}, {"log": ["TotBytes"]}]
)
def test_the_model_of_a_run_predicts_a_frame(options):
    past, new = (flows(seed=seed).assign(site=["a", "b"] * 3000) for seed in (0, 1))
    model = driftnest.run(past, ignore=["site"] * ("key" not in options), **options).model
    labels = model.predict(new[new.columns[::-1]])
    assert agreement(labels[::2], (new.Proto + (new.Dur > 0.7).astype(str))[::2]) > 0.95
    with pytest.raises(InputError, match="Dur"):
        model.predict(new.drop(columns="Dur"))


def test_rows_keep_their_index_and_alerts_name_categories():
    frame = flows().sample(frac=1, random_state=0)
    assert driftnest.run(frame).to_frame("rows").Dur.equals(frame.Dur)
    frame = flows().assign(Proto=lambda own: own.Proto.mask(own.index // 200 == 20, "icmp"))
    alert = next(each for each in AutoStream(alerts=True).fit(frame).alerts_ if each.row >= 4000)
    assert "Proto=icmp in 100% of rows" in alert.summary


def test_a_bad_frame_is_called_so():
    with pytest.raises(InputError, match=r"^The data frame.*row 3"):
        driftnest.run(flows().assign(Dur=lambda own: own.Dur.mask(own.index == 2)))


def test_the_catalog_events_and_alerts_are_flat(tmp_path):
    (tmp_path / "names.csv").write_text("cluster,name\n1,dry pump\n")
    table = fleet_readings(6, 900).drop(columns="is_faulty").set_index("time")
    result = driftnest.run(table, time="time", key="machine", fleet=True, names=tmp_path / "names.csv")
    catalog, events, alerts = map(result.to_frame, ("catalog", "events", "alerts"))
    assert catalog.set_index("name").loc["dry pump", "center.heat"] == pytest.approx(82, abs=1)
    assert "dry pump" in set(events.name[events.kind == "birth"])
    assert alerts.query("kind != 'over'")[["key", "name"]].to_numpy().tolist() == [
        [key, "dry pump"] for key in ("m1", "m3", "m4")
    ]
    assert alerts.time.dt.day.tolist() == [2] * 6
    assert all(
        frame.map(lambda cell: np.ndim(cell) == 0).all(axis=None) for frame in (catalog, events, alerts)
    )
    model = AutoStream(alerts=True).partial_fit(table[table.machine == "m1"].drop(columns="machine"))
    assert model.to_frame("alerts").kind.tolist() == ["new", "over"]


@pytest.mark.parametrize("model", [AutoStream(), ACSC(1.0, n_jobs=2)])
def test_similar_clusters_are_found_and_merged(model):
    rows = blobs(((0, 0), (5, 0), (30, 0)), spread=0.15)[0]
    near, middle, far = model.fit(rows).predict([[0, 0], [5, 0], [30, 0]]).tolist()
    assert list(model.similar([1, 0])) == [near, middle, far]
    assert set(model.merge(middle, near).partial_fit(rows).labels_) - {-1} == {near, far}
    assert model.partial_fit([[5, 0]]).labels_.tolist() == model.predict([[5, 0]]).tolist() == [near]
    assert (list(model.similar([5, 0])), model.catalog_[near].n_rows > 3500) == ([near, far], True)
    with pytest.raises(InputError, match="already the same"):
        model.merge(near, middle)
    assert model.merge(middle, None).predict([[5, 0]]).tolist() == [middle]


@pytest.mark.parametrize("encoder", ["words", "log"])
def test_a_text_model_speaks_in_words(encoder):
    texts = (
        subjects(np.arange(900) % 3)
        if encoder == "words"
        else ["disk 1 is full", "user 2 left", "job 3 ran"] * 300
    )
    model = driftnest.run(pd.DataFrame({"body": texts, "desk": 1}), text="body", encoder=encoder).model
    assert isinstance(model, TopicStream)
    [cluster] = model.predict(pd.DataFrame({"desk": [2], "body": texts[:1]}))
    word = model.catalog_[cluster].profile.keywords[0]
    assert next(iter(model.similar(texts[0]))) == cluster
    assert word in model._repr_html_()
    assert word in model.to_frame().set_index("cluster").keywords[cluster]
    notes = [each.get_text() for each in plot.cluster_map(model, texts, ax=Figure().subplots()).texts]
    assert (len(notes), any(word in each for each in notes)) == (3, True)


def test_a_lazy_frame_is_refused_as_such():
    lazy = pytest.importorskip("polars").LazyFrame({"x": [1.0, 2.0]})
    for call in driftnest.AutoStream().fit, driftnest.ACSC().fit, driftnest.run:
        with pytest.raises(driftnest.InputError, match="Collect its rows"):
            call(lazy)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(driftnest.DriftnestWarning, match="left out") as caught:
        driftnest.AutoStream().fit(pd.DataFrame({"id": range(50), "x": np.sin(range(50))}))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("columns", [["Dur", "TotBytes"], ["Dur", "TotBytes", "Proto"]])
@pytest.mark.parametrize("kind", [driftnest.KeyedClusterer, driftnest.FleetClusterer])
def test_keys_read_a_frame_as_the_command_does(kind, columns):
    frame, sites, settings = flows()[columns], np.resize(["a", "b"], 6000), {"window_size": 500}
    is_fleet, settings["max_micro_clusters"] = kind is driftnest.FleetClusterer, 200
    run = driftnest.run(frame.assign(site=sites), key="site", fleet=is_fleet, parameters=settings)
    model = kind(AutoStream(**settings)).partial_fit(frame[:3000], sites[:3000])
    model.save(file := io.BytesIO())
    rest = driftnest.load(io.BytesIO(file.getvalue())).partial_fit(frame[3000:], sites[3000:]).labels_
    assert [*model.labels_, *rest] == run.to_frame("rows").cluster.tolist()
    assert len(run.model.partial_fit(frame[:9], sites[:9]).labels_) == 9


def test_a_models_table_and_alerts_name_each_category_once():
    frame = flows().sort_values("Proto", kind="stable")
    model = AutoStream(alerts=True).fit(frame)
    assert ("Proto=udp" in model._repr_html_(), "Proto[" in model._repr_html_()) == (True, False)
    assert max(alert.summary.count("Proto") for alert in model.alerts_) == 1


def test_run_names_what_it_takes():
    with pytest.raises(InputError, match="paths, or a data frame"):
        driftnest.run(np.zeros((50, 2)))

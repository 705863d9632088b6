"""The library on data frames gives what the command gives."""

import io
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import driftnest
from driftnest import (
    ACSC,
    AutoStream,
    DriftnestWarning,
    FleetClusterer,
    InputError,
    KeyedClusterer,
    TopicStream,
    plot,
)
from driftnest.storage.container import read_document, write_document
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


def test_numbers_lose_their_id_and_may_be_taken_as_they_are():
    frame = flows()[["Dur", "TotBytes"]]
    with pytest.warns(DriftnestWarning, match="left out: 'id'"):
        model = AutoStream().fit(frame.assign(id=range(len(frame))))
    assert model.cluster_centers_.shape[1] == 2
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


def with_ids(n_rows=1500):
    values = np.random.default_rng(0).normal(100, 1, (n_rows, 2))
    return pd.DataFrame({"id": np.arange(n_rows) * 7, "a": values[:, 0], "b": values[:, 1]})


def test_every_reader_of_a_frame_leaves_its_id_out():
    frame = with_ids()
    keys = ["k"] * len(frame)
    with pytest.warns(DriftnestWarning, match="left out: 'id'"):
        models = [
            driftnest.run(frame).model,
            AutoStream().fit(frame),
            KeyedClusterer(AutoStream()).partial_fit(frame, keys).models_["k"],
            FleetClusterer(AutoStream()).partial_fit(frame, keys).model,
        ]
    for model in models:
        assert model.feature_names_in_.tolist() == ["a", "b"]
        np.testing.assert_allclose(model.cluster_centers_, [[100, 100]], atol=0.5)


def test_a_frame_without_features_is_refused_in_pythons_terms():
    for call in AutoStream().fit, driftnest.run:
        with pytest.raises(InputError, match="no column to cluster on") as caught:
            call(pd.DataFrame({"id": [f"order {number}" for number in range(50)]}))
        assert "--" not in str(caught.value)


def dated(n_rows=1200):
    index = pd.date_range("2024-03-01", periods=n_rows, freq="min", tz="Europe/Berlin")
    return flows(n_rows)[["Dur", "TotBytes"]].set_axis(index)


@pytest.mark.parametrize(
    "learn",
    [
        lambda frame, **given: AutoStream().fit(frame, **given),
        lambda frame, **given: ACSC(0.1, scale="range", window_size=100).partial_fit(frame, **given),
        lambda frame, **given: KeyedClusterer(AutoStream(window_size=100)).partial_fit(
            frame, [1] * 1200, **given
        ),
        lambda frame, **given: FleetClusterer(AutoStream(window_size=100)).partial_fit(
            frame, [1] * 1200, **given
        ),
    ],
)
def test_an_index_of_dates_is_the_time(learn):
    frame = dated()
    events = learn(frame).events_
    assert events[0].time >= frame.index[0].timestamp()
    assert events == learn(frame.reset_index(drop=True), timestamps=frame.index).events_


def test_a_stream_that_began_without_times_ignores_the_index(tmp_path):
    frame = dated()
    model = AutoStream().partial_fit(frame.reset_index(drop=True))
    model.save(tmp_path / "model.dn")
    assert model.partial_fit(frame).n_rows_seen_ == 2400
    assert driftnest.run(frame, load_model=tmp_path / "model.dn").model.n_rows_seen_ == 2400


@pytest.mark.parametrize("name", [None, "at"])
def test_run_takes_an_index_of_dates_as_the_time(name, tmp_path):
    frame = dated().rename_axis(name)
    result = driftnest.run(frame)
    assert result.columns[name or "time"] == "the time"
    assert result.to_frame().first_time.min() == frame.index[0]
    assert result.to_frame("rows").drop(columns=["cluster", "outlier_score"]).equals(frame)
    assert driftnest.run(frame, every="10min").n_rows == 120
    driftnest.run(frame[:700], checkpoint=tmp_path / "state")
    assert driftnest.run(frame, checkpoint=tmp_path / "state").n_rows == 1200


def test_a_named_index_of_integers_is_a_feature_only_on_request():
    frame = flows(600).set_axis(pd.Index(np.arange(600) * 7919 % 50, name="order"))
    assert driftnest.run(frame).columns["order"] == "an id"
    assert driftnest.run(frame, features=["order", "Dur"]).columns["order"] == "number"
    assert driftnest.run(frame, key="order").columns["order"] == "the key"


def test_a_category_of_integers_is_read_as_run_reads_it():
    frame = flows(2000).assign(Proto=lambda own: pd.Categorical(np.where(own.Proto == "tcp", 6, 17)))
    labels = driftnest.run(frame).to_frame("rows").cluster
    assert AutoStream().partial_fit(frame).labels_.tolist() == labels.tolist()


def test_a_run_on_a_frame_keeps_its_alerts_on_request(tmp_path):
    frame = flows().assign(Proto=lambda own: own.Proto.mask(own.index // 200 == 20, "icmp"))
    assert driftnest.run(frame, alerts=True).to_frame("alerts").summary.str.contains("icmp").any()
    with pytest.raises(InputError, match="Give a file"):
        driftnest.run(tmp_path / "in.csv", alerts=True)


@pytest.mark.parametrize("kind", [KeyedClusterer, FleetClusterer])
def test_the_idle_limit_may_be_a_duration_in_words(kind):
    assert kind(AutoStream(), max_idle="10min").max_idle == timedelta(minutes=10)
    for wrong in "soon", "", "0s", "10", "3M":
        with pytest.raises(InputError, match="max_idle must be"):
            kind(AutoStream(), max_idle=wrong)
    frame = dated().assign(site=["a"] * 100 + ["b"] * 1100)
    model = driftnest.run(frame, key="site", fleet=kind is FleetClusterer, max_idle="10min").model
    assert list(model.keys_ if kind is FleetClusterer else model.models_) == ["b"]


def test_messages_about_a_frame_name_arguments():
    frame = flows(600)
    with pytest.raises(InputError, match=r"^max_idle= needs key=\.$"):
        driftnest.run(frame, max_idle=5)
    with pytest.raises(InputError, match="fill_missing=") as caught:
        driftnest.run(frame.assign(Dur=frame.Dur.mask(frame.index == 2)))
    assert "--" not in str(caught.value)
    with pytest.warns(DriftnestWarning, match="give categories='port'"):
        driftnest.run(frame.assign(port=[80, 443] * 300))


def test_clusters_are_counted():
    rows = blobs(n_rows=4000)[0]
    keys = np.arange(4000) % 2
    assert AutoStream().fit(rows).n_clusters_ == 3
    assert KeyedClusterer(AutoStream()).partial_fit(rows, keys).n_clusters_ == 6
    assert FleetClusterer(AutoStream()).partial_fit(rows, keys).n_clusters_ == 3


def test_one_key_has_its_clusters_found_merged_and_silenced():
    frame = flows().assign(Proto=lambda own: own.Proto.mask(own.index // 200 == 20, "icmp"))
    keys = np.resize(["a", "b"], 6000)
    keyed = KeyedClusterer(AutoStream(alerts=True)).partial_fit(frame[:3000], keys[:3000])
    rows = frame.groupby("Proto").head(1)[:2]
    first, second = keyed.predict(rows, ["a", "a"]).tolist()
    of_other = keyed.predict(rows, ["b", "b"]).tolist()
    assert next(iter(keyed.similar("a", rows.iloc[1]))) == second != first
    assert keyed.merge("a", second, first).predict(rows, ["a", "a"]).tolist() == [first, first]
    assert keyed.predict(rows, ["b", "b"]).tolist() == of_other
    with pytest.raises(InputError, match="no key 'c'"):
        keyed.merge("c", second, first)

    twin = driftnest.load(io.BytesIO(saved_bytes(keyed)))
    alerts = twin.partial_fit(frame[3000:], keys[3000:]).alerts_
    assert {alert.key for alert in alerts if alert.cause == "state"} == {"a", "b"}
    for alert in alerts:
        if alert.key == "a" and alert.kind != "over":
            keyed.mark_false(alert)
    alerts = keyed.partial_fit(frame[3000:], keys[3000:]).alerts_
    assert {alert.key for alert in alerts if alert.cause == "state"} == {"b"}


def test_a_model_of_format_3_keeps_a_zero_for_a_column_that_it_left_out():
    with (Path(__file__).parents[1] / "release/saved/3/auto.dn").open("rb") as file:
        document = read_document(file)

    def loaded(*entries):
        document.content["stream"]["metadata"] = {"dict": list(entries)}
        write_document(file := io.BytesIO(), document)
        return driftnest.load(io.BytesIO(file.getvalue()))

    plain = loaded()
    names = list(getattr(plain, "feature_names_in_", range(plain.n_features_in_)))
    frame = pd.DataFrame(np.random.default_rng(0).random((1500, len(names))), columns=names)
    zeroed = frame.copy()
    zeroed[names[0]] = 0.0
    model = driftnest.load(io.BytesIO(saved_bytes(loaded(["left_out", [0]]))))
    assert "left_out" not in model.metadata_
    model.partial_fit(frame, timestamps=1e6)
    assert model.labels_.tolist() == plain.partial_fit(zeroed, timestamps=1e6).labels_.tolist()
    np.testing.assert_array_equal(model.cluster_centers_, plain.cluster_centers_)

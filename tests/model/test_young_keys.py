"""A key with too few rows for any label only holds them. That must change no result."""

import copy
import io
import weakref

import numpy as np
import pytest

import driftnest
from driftnest import AutoStream, KeyedClusterer, datasets
from driftnest.model.keyed.models import model_for_key


def saved_and_loaded(model):
    model.save(file := io.BytesIO())
    return driftnest.load(io.BytesIO(file.getvalue()))


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
@pytest.mark.parametrize("is_timed", [False, True])
def test_keys_of_any_size_give_what_models_of_their_own_give(estimator, is_timed):
    random, rows = np.random.default_rng(0), datasets.drifting_rbf(900, seed=1).arrays()[0]
    keys, times = (
        random.geometric(0.12, len(rows)).astype(str),
        np.cumsum(random.exponential(size=len(rows)) ** 4),
    )
    keyed, labels, scores, alerts = KeyedClusterer(estimator(min_cluster_size=5, alerts=True)), [], [], []
    for part in np.array_split(np.arange(len(rows)), 9):
        keyed = saved_and_loaded(keyed).partial_fit(
            rows[part], keys[part], timestamps=times[part] if is_timed else None
        )
        labels, scores, alerts = (
            [*labels, *keyed.labels_],
            [*scores, *keyed.outlier_scores_],
            alerts + keyed.alerts_,
        )
    assert list(keyed.models_) == list(dict.fromkeys(keys))
    for key, model in keyed.models_.items():
        own, alone = keys == key, model_for_key(keyed.model, key)
        expected = alone.predict_and_learn(rows[own], timestamps=times[own] if is_timed else None)
        np.testing.assert_array_equal([np.array(labels)[own], np.array(scores)[own]], expected)
        assert len(alone.alerts_) == sum(alert.key == key for alert in alerts)
        assert (model.n_rows_seen_, list(model.catalog_)) == (own.sum(), list(alone.catalog_))


def test_young_keys_have_no_model_until_it_is_needed():
    rows = np.random.default_rng(0).normal(size=(2010, 2))
    keyed = KeyedClusterer(AutoStream()).partial_fit(rows, [*map(str, range(1000))] * 2 + ["big"] * 10)
    keyed = saved_and_loaded(keyed.flush())
    assert [(event.kind, event.key) for event in keyed.events_] == [("birth", "big")]
    assert (keyed.predict(rows[:1], [7]).tolist(), keyed.catalog_["7"]) == ([-1], {})
    assert list(keyed.key_models.grown) == ["big"]
    assert keyed.models_["7"].n_open_rows_ == 2


def test_a_young_key_expires_and_keeps_its_place_in_the_ids():
    rows, keyed = np.random.default_rng(0).normal(size=(50, 2)), KeyedClusterer(AutoStream(), max_idle=60)
    for key, n_rows in ("a", 50), ("b", 50), ("b", 50), ("a", 2), ("b", 50), ("b", 50):
        keyed.partial_fit(rows[:n_rows], [key] * n_rows)
    assert list(keyed.key_models) == ["b"]
    assert keyed.partial_fit(rows, ["a"] * 50).labels_.max() > 0


def test_scores_do_not_depend_on_cuts_while_a_key_has_no_cluster():
    rows = datasets.drifting_rbf(80, seed=1).arrays()[0]
    whole, cut = (KeyedClusterer(AutoStream(min_cluster_size=60)) for _ in range(2))
    scores = [cut.partial_fit([row], ["a"]).outlier_scores_[0] for row in rows]
    assert scores == whole.partial_fit(rows, ["a"] * 80).outlier_scores_.tolist()


def test_models_stays_a_live_dict_of_models_and_nothing_else_holds_the_clusterer():
    keyed = copy.copy(KeyedClusterer(AutoStream())).partial_fit(np.eye(30), ["a"] * 30)
    models = keyed.models_
    assert models is keyed.partial_fit(np.eye(30)[:3], ["b"] * 3).models_
    keyed.partial_fit(np.eye(30)[:2], ["c"] * 2)
    assert models["c"].n_rows_seen_ == 2
    watcher = weakref.ref(keyed)
    del keyed
    assert watcher() is None


def test_a_checkpoint_has_the_names_of_young_keys(tmp_path):
    (tmp_path / "in.csv").write_text(
        "site,x\n" + "".join(f"{key},{row}\n" for row, key in enumerate("aab" * 4))
    )
    (tmp_path / "names.csv").write_text("key,cluster,name,muted\nb,0,idle,no\n")
    driftnest.run(
        tmp_path / "in.csv",
        key="site",
        features=["x"],
        names=tmp_path / "names.csv",
        checkpoint=tmp_path / "state",
    )
    assert driftnest.load(tmp_path / "state").models_["b"].stream_.catalog.names() == {0: "idle"}

import dataclasses
import inspect
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest.api import models
from driftnest.api.options import Options
from tests.support import blobs


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, truth = blobs(n_rows=400)
    table = pd.DataFrame({"x": rows[:, 0], "y": rows[:, 1], "site": truth % 2, "at": np.arange(400)})
    table.to_csv("in.csv", index=False)
    return lambda **options: driftnest.run("in.csv", "out.csv", checkpoint="state", **options)


def test_run_takes_exactly_the_declared_options():
    declared = {each.name: each for each in dataclasses.fields(Options)}
    _, *arguments = inspect.signature(driftnest.run).parameters.values()
    assert ["inputs", "frame", *(each.name for each in arguments)] == list(declared)
    for each in arguments[:-1]:
        assert each.default == declared[each.name].default
        assert each.name in ("encoder", "alerts", "rotated_in") or each.annotation in (
            declared[each.name].type,
            driftnest.api.options.PathLike | None,
        )


KEYED = {"key": "site", "time": "at"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"algorithm": "AutoStream", "seed": 0, "metric": "Euclidean", "labels": "settled"}),
        ({}, {"encoding": "UTF8", "format": "CSV", "output_format": "csv", "weights": {"x": 1}}),
        ({"parameters": {"window_size": 1000}}, {}),
        ({"parameters": {"granularity": 2}}, {"parameters": {"granularity": 2.0, "window_size": 1000}}),
        ({"seed": 3}, {"parameters": {"random_state": 3}}),
        ({"features": ["x", "y"], "label": "site"}, {"features": ["Y", "x"], "label": " Site"}),
        ({"fill_missing": 0, "weights": {"x": 2}}, {"fill_missing": "0.0", "weights": {"X": 2.0}}),
        (KEYED | {"max_idle": timedelta(hours=2)}, KEYED | {"max_idle": np.timedelta64(120, "m")}),
    ],
)
def test_another_spelling_of_the_same_wish_resumes(resume, first, second):
    resume(**first)
    assert resume(**second).notes == ("Resumed after row 400.",)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"parameters": {"granularity": 2}}, {}, "granularity was 2.0, and is now 1.0"),
        ({"scale": "none"}, {"scale": "range"}, "scale was not given, and is now 'range'"),
        ({}, {"labels": "immediate"}, "labels was 'settled', and is now 'immediate'"),
        ({"log": ["x"]}, {"log": ["y"]}, r"log was \['x'\], and is now \['y'\]"),
        ({"key": "site"}, {}, "key was 'site', and is now not given"),
        ({"key": "site", "max_idle": 50}, {"key": "site"}, "max_idle was 50.0"),
        ({}, {"guard_formulas": False}, "guard_formulas was True"),
    ],
)
def test_another_wish_is_refused(resume, first, second, message):
    resume(**first)
    with pytest.raises(driftnest.InputError, match=message):
        resume(**second)


def test_a_run_keeps_the_defaults_that_it_began_with(resume, monkeypatch):
    size = resume(key="site").model.model.window_size
    monkeypatch.setitem(models._KEYED_AUTOSTREAM, "window_size", size + 1)
    monkeypatch.setattr(Options.__dataclass_fields__["encoding"], "default", "utf-16")
    Path("in.csv").write_text(Path("in.csv").read_text() + "0,0,1,400\n")
    result = resume(key="site", encoding="utf-16")
    assert (result.n_rows, result.model.model.window_size) == (401, size)

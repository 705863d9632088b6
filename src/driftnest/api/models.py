"""Fit a model's settings and a table's columns to each other."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from driftnest.api.algorithms import estimator_class
from driftnest.errors import InputError
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import checked_parameters
from driftnest.pipeline.features import Encoding


def build_model(
    algorithm: str,
    parameters: Mapping[str, Any],
    encoding: Encoding,
    scale: str | None,
    metric: str | None,
    seed: int | None,
) -> StreamClusterer:
    """Make a model for these features. Raw columns have different units, so they are scaled by default."""
    estimator = estimator_class(algorithm)
    known = [field.name for field in dataclasses.fields(estimator)]
    for name in parameters:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(sorted(known))}."
            raise InputError(f"{estimator.__name__} has no parameter {name!r}. {hint}")
    settings = {**encoding.model_parameters(), **parameters}
    for name, value in (
        ("metric", metric and metric.lower()),
        ("random_state", seed),
        ("scale", scale and scale.lower()),
    ):
        if value is not None:
            settings[name] = None if value == "none" else value
    settings.setdefault("scale", "range" if settings.get("metric", "euclidean") == "euclidean" else None)
    if settings.get("metric") == "haversine" and encoding.width != 2:
        raise InputError("haversine needs two features. Name them with --features LATITUDE,LONGITUDE.")
    model: StreamClusterer = estimator(**settings)
    checked_parameters(model)
    return model


def encoding_of(model: StreamClusterer, sample: pa.Table, source: str, roles: dict[str, str]) -> Encoding:
    """Return the encoding that a loaded model was made with, or one that matches a model made in Python."""
    if not model.__sklearn_is_fitted__():
        raise InputError("The loaded model has seen no rows. Give its settings with --set.")
    if "columns" in model.metadata_:
        return Encoding.from_plain(model.metadata_["columns"])
    encoding = Encoding.plan(sample, source, list(getattr(model, "feature_names_in_", ())), (), roles)
    if encoding.width != model.n_features_in_:
        raise InputError(
            f"{source} gives {encoding.width} features, but the model takes {model.n_features_in_}."
        )
    return encoding

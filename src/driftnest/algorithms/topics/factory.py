"""Turn texts into rows, and start streams that take them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from driftnest.algorithms.topics.encoders import FUNCTION, LOG, WORDS, Encode, encoded
from driftnest.algorithms.topics.stream import TextStream
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.model.factory import Settings, StreamFactory
from driftnest.model.stream import Stream
from driftnest.model.validation import Names
from driftnest.table import frames


@dataclass(kw_only=True)
class TextFactory(StreamFactory):
    encode: Callable[[], Encode]  # It loads the encoder, so it is called only for texts that need one.
    digest: str | None  # Of the sentence encoder's weights.

    @property
    def parameters(self) -> Settings:
        """A function cannot be saved, so a word stands in for it."""
        if callable(self.model.encoder):
            return super().parameters | {"encoder": FUNCTION}
        return super().parameters

    @property
    def settings(self) -> Settings:
        return super().settings | {"encoder_digest": self.digest}

    @property
    def encodes_slowly(self) -> bool:
        encoder = self.model.encoder
        return isinstance(encoder, str | Path) and encoder not in (WORDS, LOG, FUNCTION)

    def first_rows(self, X: Any) -> tuple[Floats, Names]:
        encoder = self.model.encoder
        return encoded(X, encoder if encoder in (WORDS, LOG) else self.encode), None

    def later_rows(self, stream: Stream, X: Any, learns: bool = False) -> Floats:
        assert isinstance(stream, TextStream)
        if "columns" in stream.metadata and frames.is_frame(X):
            X = frames.texts(X, stream.metadata)
        rows, _ = self.first_rows(X)
        stream.engine.checked_width(rows)
        return rows

    def start(self, rows: Floats, names: Names, timed: bool, planned: Settings | None = None) -> Stream:
        model = self.model
        if (
            model.scale
            or model.feature_weights
            or len(model.unscaled_features)
            or model.metric == "haversine"
        ):
            raise InputError("Texts have no features, so a scale, a metric and weights do not apply to them.")
        return super().start(np.empty((0, 1)), names, timed)

    def empty_stream(self, settings: Settings, names: Names, n_features: int, timed: bool) -> Stream:
        return TextStream(**vars(super().empty_stream(settings, names, n_features, timed)))

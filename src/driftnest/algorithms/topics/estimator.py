"""The TopicStream estimator."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from driftnest.algorithms.topics.encoders import FUNCTION, LOG, WORDS, Encode, encoded
from driftnest.algorithms.topics.engine import TextEngine
from driftnest.algorithms.topics.logs.templates import Templates
from driftnest.algorithms.topics.sentences import sentence_encoder
from driftnest.algorithms.topics.stream import TextStream
from driftnest.algorithms.topics.topics import Topics
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import (
    Allowed,
    between,
    documented,
    half_life_parameter,
    integer,
    one_of,
    parameter,
    positive,
)
from driftnest.model.stream import Stream
from driftnest.model.validation import Names
from driftnest.storage.kinds import Scope
from driftnest.table import frames

HALF_LIFE_ROWS = 2000
_ENCODERS = Allowed(
    "'words', 'log', a model's name or folder, or a function",
    lambda value: isinstance(value, str | Path) or callable(value),
    lambda value: str(value) if isinstance(value, Path) else value,
)
_TEXTS = Allowed("a text", lambda value: isinstance(value, str), str)


@documented
@dataclass(eq=False, repr=False)
class TopicStream(StreamClusterer):
    """Topics with keywords, from texts, a sparse matrix or embeddings. Or templates, from log lines.

    {parameters}

    See `StreamClusterer` for the methods and attributes that all estimators share. Texts have no features,
    so centers and spreads are 0. Profiles have `keywords`, a `template` and example texts instead.

    Examples
    --------
    >>> from driftnest import TopicStream
    >>> model = TopicStream("log").fit(["Connection from 10.0.0.1 closed", "Connection from 1.2.3.4 closed"])
    >>> model.catalog_[0].profile.template
    'Connection from <*> closed'
    """

    encoder: Any = parameter(
        WORDS,
        _ENCODERS,
        "How to read a text. A model is a sentence encoder in ONNX, and needs the text extra. A function "
        "takes a list of texts and returns a matrix. It is not saved, so set it again after loading.",
    )
    _: KW_ONLY
    granularity: float = parameter(
        1.0, between(0.2, 5), "Above 1, topics are narrower. Below 1, they are broader."
    )
    min_cluster_size: float = parameter(
        7, positive(), "The texts that make a topic. One line makes a template."
    )
    max_topics: int = parameter(1000, integer(1, 5000), "Past this many, the least used are forgotten.")
    half_life: Any = half_life_parameter(HALF_LIFE_ROWS)
    window_size: int = parameter(1000, integer(1, 5000), "The rows between updates of the topics.")
    prompt: str = parameter(
        "", _TEXTS, "What a sentence encoder reads before each text, such as e5's 'query: '."
    )
    encoder_digest: str | None = parameter(
        None, _TEXTS | one_of(None), "A sentence encoder with another hash is refused. Saving fills it in."
    )

    def set_params(self, **parameters: Any) -> Self:
        if parameters.get("encoder", self.encoder) != self.encoder or "encoder_digest" in parameters:
            self.__dict__.pop("_digest", None)
        return super().set_params(**parameters)

    def fetch_encoder(self) -> Self:
        """Download the encoder if need be. A model that was loaded from a file does not do so by itself."""
        if self._encodes_slowly:
            sentence_encoder(str(self.encoder), True)
        self.__dict__.pop("_was_loaded", None)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    @property
    def _encodes_slowly(self) -> bool:
        return isinstance(self.encoder, str | Path) and self.encoder not in (WORDS, LOG, FUNCTION)

    def _as_rows(self, X: Any) -> tuple[Floats, Names]:
        return encoded(X, self.encoder if self.encoder in (WORDS, LOG) else self._encode), None

    def _encode(self) -> Encode:
        if self.encoder == FUNCTION:
            raise InputError(
                "This model's encoder was a function, which is not saved. Set `encoder` to it again."
            )
        if callable(self.encoder):
            return self.encoder
        encoder = sentence_encoder(str(self.encoder), "_was_loaded" not in vars(self))
        if encoder.digest != self.__dict__.setdefault("_digest", self.encoder_digest or encoder.digest):
            raise InputError(
                f"The encoder {self.encoder!r} has other weights than this model was made with, which would "
                "change every label. Put the earlier files back, or start a new model."
            )
        return lambda texts: encoder([self.prompt + text for text in texts])

    def _check_rows(self, stream: Stream, X: Any, learns: bool = False) -> Floats:
        assert isinstance(stream, TextStream)
        X = frames.texts(X, stream.metadata) if "columns" in stream.metadata and frames.is_frame(X) else X
        rows = self._as_rows(X)[0]
        stream.engine.checked_width(rows)
        return rows

    def _start(self, rows: Floats, names: Names, timed: bool, planned: Any = None) -> Stream:
        if self.scale or self.feature_weights or len(self.unscaled_features) or self.metric == "haversine":
            raise InputError("Texts have no features, so a scale, a metric and weights do not apply to them.")
        return super()._start(np.empty((0, 1)), names, timed)

    def _new_stream(self, settings: dict[str, Any], names: Names, n_features: int, timed: bool) -> Stream:
        return TextStream(**vars(super()._new_stream(settings, names, n_features, timed)))

    def _plain_parameters(self) -> dict[str, Any]:
        return super()._plain_parameters() | ({"encoder": FUNCTION} if callable(self.encoder) else {})

    @property
    def _settings(self) -> dict[str, Any]:
        return super()._settings | {"encoder_digest": vars(self).get("_digest", self.encoder_digest)}

    @classmethod
    def _from_content(cls, content: Any, scope: Scope) -> Self:
        model = super()._from_content(content, scope)
        model.__dict__["_was_loaded"] = True
        return model

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return HALF_LIFE_ROWS

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> TextEngine:
        shared = {name: settings[name] for name in ("min_cluster_size", "max_topics")}
        return (
            Templates(**shared)
            if settings["encoder"] == LOG
            else Topics(granularity=settings["granularity"], **shared)
        )

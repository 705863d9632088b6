"""The TopicStream estimator."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

from driftnest.algorithms.topics.encoders import FUNCTION, LOG, WORDS, Encode
from driftnest.algorithms.topics.engine import TextEngine
from driftnest.algorithms.topics.factory import TextFactory
from driftnest.algorithms.topics.logs.templates import Templates
from driftnest.algorithms.topics.sentences import sentence_encoder
from driftnest.algorithms.topics.topics import Topics
from driftnest.errors import InputError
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
from driftnest.storage.kinds import Scope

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

    Notes
    -----
    A topic is a running sum of unit vectors, and takes the texts with a high cosine to it. Its keywords are
    ranked by class-based TF-IDF. A template is a masked log line, in which the tokens that vary between
    similar lines have become variables. The method is driftnest's own.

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
        if self.factory.encodes_slowly:
            sentence_encoder(str(self.encoder), True)
        self.__dict__.pop("_was_loaded", None)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    @property
    def factory(self) -> TextFactory:
        """:meta private:"""
        digest = vars(self).get("_digest", self.encoder_digest)
        return TextFactory(
            self, self._new_engine, self._default_half_life_rows, encode=self._encode, digest=digest
        )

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

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Self:
        """:meta private:"""
        model = super().from_content(content, scope)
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

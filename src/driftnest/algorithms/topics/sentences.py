"""Sentence embeddings through ONNX Runtime."""

import functools
import hashlib
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from driftnest.errors import InputError, PassingError
from driftnest.kernels.arrays import Singles

MAX_TOKENS = 256
_BATCH_TOKENS = 2048
_REMEMBERED_TEXTS = 20_000
_NETWORKS = "onnx/model.onnx", "model.onnx"
_EXTERNAL_DATA = (
    "?data*"  # A large network keeps its weights beside it, in model.onnx_data or model.onnx.data.
)
_POOLING = "1_Pooling/config.json"
_POOLS = {
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states: states.mean(axis=1),  # It differs only in length.
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
_OLD_POOLS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


class SentenceEncoder:
    """Texts share a batch only if they have the same length, so none is padded, and none affects another."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime

        network = next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)
        if not network or not (folder / "tokenizer.json").is_file():
            raise InputError(
                f"The encoder in {folder} needs tokenizer.json, and model.onnx or onnx/model.onnx."
            )
        try:
            self.session = onnxruntime.InferenceSession(network, providers=["CPUExecutionProvider"])
            self.tokenizer = _tokenizer(folder / "tokenizer.json")
        except Exception as error:  # Neither library has a narrower class.
            raise InputError(f"The encoder in {folder} cannot be opened: {_first_line(error)}") from None
        self.pooling = _pooling(folder)
        self.known = dict[str, Singles]()
        self.input_names = [each.name for each in self.session.get_inputs()]
        unknown = set(self.input_names) - _inputs(np.zeros((1, 1), np.int64)).keys()
        if unknown:
            raise InputError(f"The encoder in {folder} asks for {min(unknown)}, which a text does not give.")
        weights = sorted(network.parent.glob(network.name + _EXTERNAL_DATA))
        self.digest = _digest([network, *weights, folder / "tokenizer.json"], self.pooling)

    def __call__(self, texts: Sequence[str]) -> Singles:
        if len(self.known) > _REMEMBERED_TEXTS:
            self.known = dict(list(self.known.items())[-_REMEMBERED_TEXTS // 2 :])
        known = self.known
        new = [text for text in dict.fromkeys(texts) if text not in known]
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for text, encoded in zip(new, self.tokenizer.encode_batch(new), strict=True):
            by_length.setdefault(len(encoded.ids), []).append((text, encoded.ids))
        for length, group in by_length.items():
            size = _BATCH_TOKENS // max(length, 1)
            for start in range(0, len(group), size):
                batch, tokens = zip(*group[start : start + size], strict=True)
                known.update(zip(batch, self._embed(np.array(tokens, np.int64)), strict=True))
        return np.array([known[text] for text in texts], np.float32)

    def _embed(self, tokens: np.ndarray) -> Singles:
        given = _inputs(tokens)
        states = self.session.run(None, {name: given[name] for name in self.input_names})[0]
        return states if states.ndim == 2 else _POOLS[self.pooling](states)


@functools.lru_cache(2)
def sentence_encoder(name: str, may_download: bool) -> SentenceEncoder:
    """``name`` is a folder, or a model on the Hugging Face hub, which may end in @REVISION."""
    try:
        import huggingface_hub
        import onnxruntime  # noqa: F401
        import tokenizers  # noqa: F401
    except ImportError:
        raise InputError(
            f"The encoder {name!r} needs the text extra: pip install onnxruntime tokenizers huggingface-hub."
        ) from None
    if Path(name).is_dir():
        return SentenceEncoder(Path(name))
    model, _, revision = name.partition("@")
    if model.count("/") != 1:
        raise InputError(
            f"The encoder must be words, log, a folder, or a model such as OWNER/NAME; got {name!r}."
        )
    files = [*_NETWORKS, *(each + _EXTERNAL_DATA for each in _NETWORKS), "tokenizer.json", _POOLING]
    try:
        folder = huggingface_hub.snapshot_download(
            model, revision=revision or None, allow_patterns=files, local_files_only=not may_download
        )
    except Exception as error:  # The hub's errors come from several libraries.
        advice = f"cannot be fetched: {_first_line(error)}"
        if not may_download:
            advice = "is not on this machine. To fetch it, give it with --encoder, or call fetch_encoder()."
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        status = next((answer.status_code for answer in answers if answer is not None), None)
        is_lasting = (
            not may_download
            or status in (401, 403, 404)
            or (not status and type(error).__name__ == "HFValidationError")
        )
        raise (InputError if is_lasting else PassingError)(f"The encoder {name!r} {advice}") from None
    return SentenceEncoder(Path(folder))


def _inputs(tokens: np.ndarray) -> dict[str, np.ndarray]:
    zeros = np.zeros_like(tokens)
    return {
        "input_ids": tokens,
        "attention_mask": zeros + 1,
        "token_type_ids": zeros,
        "position_ids": zeros + np.arange(tokens.shape[1]),
    }


def _pooling(folder: Path) -> str:
    """Sentence Transformers names it in `pooling_mode`, and did so in one flag for each mode."""
    try:
        config = dict(json.loads((folder / _POOLING).read_bytes())) if (folder / _POOLING).is_file() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / _POOLING} cannot be read: {error}") from None
    flags = [
        name.removeprefix("pooling_mode_")
        for name, is_on in config.items()
        if is_on and name.startswith("pooling_mode_")
    ]
    named = config.get("pooling_mode") or [_OLD_POOLS.get(flag, flag) for flag in flags] or "mean"
    mode = "+".join(map(str, named)) if isinstance(named, list) else str(named)
    if mode not in _POOLS:
        raise InputError(
            f"The encoder in {folder} pools by {mode}. Only mean, cls, max and lasttoken are known."
        )
    return mode


def _digest(paths: list[Path], pooling: str) -> str:
    digest = hashlib.sha256(pooling.encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _tokenizer(path: Path) -> Any:
    """Return one that pads nothing, and cuts long texts."""
    tokenizers: Any = import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # From version 1.0 on.
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]

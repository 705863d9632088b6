"""Sentence embeddings through ONNX Runtime."""

import functools
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Singles

MAX_TOKENS = 256
_BATCH_TOKENS, _REMEMBERED_TEXTS = 2048, 20_000
_NETWORKS = "onnx/model.onnx", "model.onnx"
_POOLING = "1_Pooling/config.json"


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
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
        self.takes_first_token, self.known = pooling.get("pooling_mode_cls_token"), dict[str, Singles]()

    def __call__(self, texts: Sequence[str]) -> Singles:
        known = self.known = self.known if len(self.known) < _REMEMBERED_TEXTS else {}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for text, encoded in zip(new, self.tokenizer.encode_batch(new), strict=True):
            by_length.setdefault(len(encoded.ids), []).append((text, encoded.ids))
        for length, group in by_length.items():
            for start in range(0, len(group), size := _BATCH_TOKENS // max(length, 1)):
                batch, tokens = zip(*group[start : start + size], strict=True)
                known.update(zip(batch, self._embed(np.array(tokens, np.int64)), strict=True))
        return np.array([known[text] for text in texts], np.float32)

    def _embed(self, tokens: np.ndarray) -> Singles:
        given = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": tokens * 0}
        states = self.session.run(None, {each.name: given[each.name] for each in self.session.get_inputs()})[
            0
        ]
        return states if states.ndim == 2 else states[:, 0] if self.takes_first_token else states.mean(axis=1)


@functools.lru_cache(2)
def sentence_encoder(name: str, may_download: bool) -> SentenceEncoder:
    """``name`` is a folder, or a model on the Hugging Face hub."""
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
    if name.count("/") != 1:
        raise InputError(
            f"The encoder must be words, log, a folder, or a model such as OWNER/NAME; got {name!r}."
        )
    files = [*_NETWORKS, "tokenizer.json", _POOLING]
    try:
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=files, local_files_only=not may_download
        )
    except Exception as error:  # The hub's errors come from several libraries.
        advice = f"cannot be fetched: {_first_line(error)}"
        if not may_download:
            advice = "is not on this machine. To fetch it, give it with --encoder, or call fetch_encoder()."
        raise InputError(f"The encoder {name!r} {advice}") from None
    return SentenceEncoder(Path(folder))


def _tokenizer(path: Path) -> Any:
    """Return one that pads nothing, and cuts long texts."""
    tokenizers: Any = import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # From version 1.0 on.
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=MAX_TOKENS)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]

"""What a sentence encoder's folder says, against a network that echoes its inputs."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest

import driftnest
from driftnest import InputError, KeyedClusterer, TopicStream
from driftnest.algorithms.topics.sentences import sentence_encoder
from tests.support import saved_bytes

onnxruntime = pytest.importorskip("onnxruntime")
WORDS = {"?": 0, "query": 1, "a": 2, "b": 3, "c": 7}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "?"},
}


class Echo:
    """Each token's state is its id and its position."""

    asked = ()

    def __init__(self, *_, **__):
        pass

    def get_inputs(self):
        return [SimpleNamespace(name=name) for name in ("input_ids", "position_ids")]

    def run(self, _, given):
        Echo.asked = given["input_ids"].tolist()
        return [np.stack(list(given.values()), axis=2).astype(np.float32)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", Echo)
    (tmp_path / "1_Pooling").mkdir()
    for name, content in (
        ("tokenizer.json", json.dumps(TOKENIZER)),
        ("model.onnx", ""),
        ("model.onnx_data", "1"),
    ):
        (tmp_path / name).write_text(content)
    return tmp_path


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [4, 1]),
        ({"pooling_mode": "cls"}, [2, 0]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [2, 0]),
        ({"pooling_mode": ["max"]}, [7, 2]),
        ({"pooling_mode_lasttoken": True}, [3, 2]),
        ({"pooling_mode": "weightedmean"}, None),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, None),
    ],
)
def test_pooling_follows_the_config_or_is_refused(folder, config, expected):
    (folder / "1_Pooling/config.json").write_text(json.dumps(config))
    if expected:
        assert sentence_encoder(str(folder), False)(["a c b"]).tolist() == [expected]
    else:
        with pytest.raises(InputError, match="pools by"):
            sentence_encoder(str(folder), False)


def test_the_prompt_goes_before_each_text(folder):
    TopicStream(folder, prompt="query ").fit(["a b"])
    assert Echo.asked == [[1, 2, 3]]


@pytest.mark.parametrize("keys", [(), (["k"],)])
def test_other_weights_under_the_same_name_are_refused(folder, keys):
    model = KeyedClusterer(TopicStream(folder)) if keys else TopicStream(folder)
    data = saved_bytes(model.partial_fit(["a b"], *keys))
    driftnest.load(io.BytesIO(data)).partial_fit(["a c"], *keys)
    (folder / "model.onnx_data").write_text("2")
    sentence_encoder.cache_clear()
    with pytest.raises(InputError, match="other weights"):
        driftnest.load(io.BytesIO(data)).partial_fit(["a c"], *keys)

import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftnest
from driftnest import ACSC, ModelFileError
from driftnest.storage import files
from tests.support import blobs, saved_bytes


@pytest.fixture(scope="module")
def whole():
    return saved_bytes(ACSC(window_size=50).partial_fit(blobs(n_rows=170)[0]))


def rewritten(data, name, change):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return io.BytesIO(result.getvalue())


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), truncate=st.booleans())
def test_damage_is_refused_or_harmless(whole, place, bit, truncate):
    data, position = bytearray(whole), int(place * len(whole))
    data[position] ^= 1 << bit
    try:
        model = driftnest.load(io.BytesIO(data[:position] if truncate else data))
    except ModelFileError:
        return
    assert saved_bytes(model) == whole


def test_a_newer_file_asks_for_an_upgrade(whole):
    newer = rewritten(whole, "model.json", lambda text: json.dumps({**json.loads(text), "version": 99}))
    with pytest.raises(ModelFileError, match=r"format version 99.*Upgrade"):
        driftnest.load(newer)


def test_loading_never_unpickles(whole):
    with pytest.raises(ModelFileError, match="OBJECT array"):
        driftnest.load(rewritten(whole, "model.json", lambda text: text.replace(b'"<f8"', b'"|O"')))


def test_a_failed_save_leaves_the_old_file(whole, tmp_path, monkeypatch):
    def fail_halfway(file, *_):
        file.write(b"half")
        raise OSError("disk full")

    path = tmp_path / "model.dn"
    path.write_bytes(whole)
    monkeypatch.setattr(files, "write_document", fail_halfway)
    with pytest.raises(OSError, match="disk full"):
        ACSC().save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (whole, [path])


def test_an_unfitted_model_keeps_its_settings():
    model = driftnest.load(io.BytesIO(saved_bytes(ACSC(0.5, scale=([0, 0], np.array([1, 2]))))))
    assert (model.epsilon, model.scale) == (0.5, ([0, 0], [1, 2]))

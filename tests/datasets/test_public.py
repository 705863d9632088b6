import numpy as np
import pytest

from driftnest import InputError, datasets
from driftnest.datasets import public
from tests.support import SHARED, needs_shared


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Point each download at a file, and the cache at an empty folder."""
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    file = tmp_path / "download"
    downloads = {name: (file.as_uri(), *rest) for name, (_, *rest) in public._DOWNLOADS.items()}
    monkeypatch.setattr(public, "_DOWNLOADS", downloads)
    return file


@needs_shared
@pytest.mark.parametrize(("name", "original"), [("1cdt", "1CDT.txt"), ("zoo", "zoo.data")])
def test_a_download_is_checked_and_then_cached(mirror, name, original):
    content = (SHARED / "inputs" / original).read_bytes()
    mirror.write_bytes(content.replace(b"1", b"2", 9))
    with pytest.raises(InputError, match="does not hold the expected values"):
        datasets.load(name)
    mirror.write_bytes(content)
    datasets.load(name)
    mirror.unlink()
    np.testing.assert_equal(datasets.load(name), datasets.load(name, data_dir=SHARED / "data"))


def test_a_failed_download_points_to_the_offline_option(mirror):
    with pytest.raises(InputError, match="--data-dir"):
        datasets.load("4cr")


def test_scikit_learns_sets_are_scaled_as_in_the_papers():
    rows, classes = datasets.load("Wine")
    assert (rows.shape, rows.min(), rows.max(), set(classes)) == ((178, 13), 0, 1, {0, 1, 2})

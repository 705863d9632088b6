import json

import pytest

pytest.importorskip("pyspark")

from tests.release import interface, reference


def test_every_released_name_argument_and_flag_still_works():
    assert interface.breaks(json.loads(interface.PINNED.read_text()), interface.current()) == []


def test_all_that_is_public_is_pinned():
    """If this fails, make the new name private, or run `python -m tests.release.interface`."""
    assert interface.current() == json.loads(interface.PINNED.read_text())


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (["a", "b=1", "c=0", "*k=2", "*m=3"], False),
        (["a", "b=1", "k=2"], False),
        (["a", "c=0", "b=1", "*k=2"], True),
        (["a", "*b=1", "*k=2"], True),
        (["a", "b=1", "*k=3"], True),
        (["a", "b=1", "*k=2", "*m"], True),
        (["a", "b=1"], True),
    ],
)
def test_the_pin_tells_additions_from_breaks(changed, is_break):
    assert bool(interface.breaks({"f": ["a", "b=1", "*k=2"]}, {"f": changed})) == is_break


def test_the_reference_matches_the_code():
    """If this fails, run `python -m tests.release.reference`."""
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()

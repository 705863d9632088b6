import json

from tests.release.schema import PINNED, schema

ADVICE = """The saved format has changed in {}.
A released format needs a new version in storage/files.py, and an upgrade from the one before.
Once it has those, or if it is unreleased, or if a declaration has only moved, run:
python -m tests.release.schema"""


def test_the_saved_format_is_as_pinned():
    pinned = json.loads(PINNED.read_text(encoding="utf-8"))
    current = schema()
    changed = sorted(name for name in pinned.keys() | current.keys() if pinned.get(name) != current.get(name))
    assert not changed, ADVICE.format(", ".join(changed))

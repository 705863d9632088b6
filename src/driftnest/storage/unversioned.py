"""Saved state that names no format version, so that its age shows only in what it holds.

That is the position at which a live run began, and what Spark keeps of a key.
"""

import json
from typing import Any, NamedTuple

from driftnest.storage.from_format_2 import NEW_IN_A_POSITION


class ExpiredKey(NamedTuple):
    """All that Spark keeps of a key after it has expired."""

    sequence: int  # Of the last row that it learned.
    next_id: int
    deaths: list[dict[str, Any]]  # These events and the `over` alerts go out with the key's next row.
    overs: list[dict[str, Any]]


def upgraded_start(saved: bytes) -> dict[str, Any]:
    """Return the position at which a run began, as the current format has it."""
    position: dict[str, Any] = NEW_IN_A_POSITION | json.loads(saved)
    return position


def dump_expired_key(key: ExpiredKey) -> bytes:
    return json.dumps({"expired": [key.sequence, key.next_id, key.deaths], "overs": key.overs}).encode()


def load_expired_key(saved: bytes) -> ExpiredKey | None:
    """Return None if these are the bytes of a model."""
    if bytes(saved[:1]) != b"{":
        return None
    content = json.loads(saved)
    sequence, next_id, deaths = content["expired"]
    overs = content.get("overs", [])  # Up to format 3, a key's alerts did not end with it.
    return ExpiredKey(sequence, next_id, deaths, overs)


def is_same_setting(name: str, saved: Any, wanted: Any) -> bool:
    """Return whether a saved model can go on where a job asks for this value of a parameter."""
    # Format 1 had no `growth_limit`. Its upgrade fills in a number, while the unchanged job has the default.
    if name == "growth_limit" and wanted == "auto":
        return True
    return bool(saved == wanted)

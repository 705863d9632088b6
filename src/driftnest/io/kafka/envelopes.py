"""What a message holds beside its value: key, timestamp and headers. They pass from input to output."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_HEADER = pa.struct({"name": pa.string(), "value": pa.binary()})
_ENVELOPE = pa.struct({"key": pa.binary(), "timestamp": pa.int64(), "headers": pa.list_(_HEADER)})


def envelopes_of(messages: Sequence[Any]) -> pa.Array:
    return pa.array([(each.key(), each.timestamp()[1], _headers(each)) for each in messages], _ENVELOPE)


def _headers(message: Any) -> list[tuple[str, bytes]]:
    try:
        return message.headers() or []
    except (UnicodeError, SystemError):  # A name that is not text.
        return []


def addressed(envelope: dict[str, Any] | None, key: str | None, origin: str | None) -> dict[str, Any]:
    """Return arguments for `produce`. Our key and origin replace the message's own."""
    envelope = envelope or {"key": None, "timestamp": 0, "headers": []}
    headers = [(each["name"], each["value"]) for each in envelope["headers"] if each["name"] != "origin"]
    return {
        "key": envelope["key"] if key is None else key,
        "timestamp": max(envelope["timestamp"], 0),  # Zero is now.
        "headers": headers + [("origin", origin)] * bool(origin),
    }

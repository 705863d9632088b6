"""Open the destinations of `--alerts`, and account for what they did not get."""

import zlib
from typing import Any

from driftnest.api.options import Options
from driftnest.errors import warn
from driftnest.io.delivery.outbox import Outbox
from driftnest.io.delivery.receivers import address_of, is_receiver, receiver_at
from driftnest.io.outputs.sink import Sink
from driftnest.pipeline.outputs.writing import ALERTS

_TO = f"{ALERTS} to "


def outboxes(options: Options) -> dict[str, Outbox]:
    """A URL is a secret, so its tag holds only the scheme and one byte of a checksum."""
    sinks: dict[str, Outbox] = {}
    addresses = [address_of(each) for each in options.alerts if is_receiver(each)]
    receivers = [receiver_at(address, options.kafka or {}) for address in addresses]
    for number, (address, receiver) in enumerate(zip(addresses, receivers, strict=True), 1):
        scheme = address.partition(":")[0].lower()
        tag = f"{scheme} {zlib.crc32(address.encode(errors='replace')) % 256}"
        sinks[f"{_TO}{number}"] = Outbox(f"receiver {number} ({scheme})", receiver, options.stop, tag)
    return sinks


def follow_receivers(states: dict[str, Any], boxes: dict[str, Outbox]) -> None:
    """Alerts wait for their own receiver, wherever it now stands. One with a new URL takes what is left."""
    old = [states.pop(name) for name in list(states) if name.startswith(_TO)]
    for n_parts in 2, 1, 0:  # The whole tag, then the scheme, then any.
        for name, box in boxes.items():
            alike = [each for each in old if each["tag"].split()[:n_parts] == box.tag.split()[:n_parts]]
            if alike and name not in states:
                states[name] = old.pop(old.index(alike[0]))
    states |= {f"{_TO}{number}": state for number, state in enumerate(old, len(boxes) + 1)}


def warn_of_orphans(states: dict[str, Any], sinks: dict[str, Sink]) -> None:
    n_alerts = sum(len((states[name] or {}).get("waiting", ())) for name in states.keys() - sinks.keys())
    if n_alerts:
        warn(f"The checkpoint keeps {n_alerts:,} alert(s) for a receiver that --alerts no longer names.")


def warn_of_undelivered(outboxes: list[Outbox], has_checkpoint: bool) -> int:
    for outbox in outboxes:
        if outbox.n_undelivered:
            reason = f", since {outbox.failure}" if outbox.failure else ""
            kept = f" The checkpoint keeps {len(outbox.waiting):,} for the next run."
            warn(
                f"{outbox.n_undelivered:,} alert(s) could not be delivered to {outbox.name}{reason}."
                + kept * (has_checkpoint and bool(outbox.waiting))
            )
    return sum(outbox.n_undelivered for outbox in outboxes)

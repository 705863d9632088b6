"""Open the destinations of `--alerts`, and account for what they did not get."""

from typing import Any

from driftnest.api.options import Options
from driftnest.errors import warn
from driftnest.io.delivery.outbox import Outbox
from driftnest.io.delivery.receivers import address_of, is_receiver, receiver_at
from driftnest.io.outputs.sink import Sink
from driftnest.pipeline.outputs.writing import ALERTS


def outboxes(options: Options) -> dict[str, Sink]:
    """A checkpoint knows a receiver only by its place, since a URL is a secret."""
    sinks: dict[str, Sink] = {}
    addresses = [address_of(each) for each in options.alerts if is_receiver(each)]
    receivers = [receiver_at(address, options.kafka or {}) for address in addresses]
    for number, (address, receiver) in enumerate(zip(addresses, receivers, strict=True), 1):
        scheme = address.partition(":")[0].lower()
        sinks[f"{ALERTS} to {number}"] = Outbox(f"receiver {number} ({scheme})", receiver, options.stop)
    return sinks


def warn_of_orphans(states: dict[str, Any], sinks: dict[str, Sink]) -> None:
    if n_alerts := sum(len((states[name] or {}).get("waiting", ())) for name in states.keys() - sinks.keys()):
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

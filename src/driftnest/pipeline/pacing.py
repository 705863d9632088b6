"""How deliveries reach the model: gathered into larger ones, or read ahead in a thread."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from driftnest.errors import InputError
from driftnest.pipeline.batch import Delivery, joined

# Each key costs a call for each batch, so with thousands of keys, batches must be large.
_GATHERED_VALUES = 4_000_000


def gathered(deliveries: Iterator[Delivery]) -> Iterator[Delivery]:
    held: list[Delivery] = []

    def release() -> Iterator[Delivery]:
        if held:
            batch = joined([delivery.batch for delivery in held if delivery.batch is not None])
            whole = Delivery(
                batch, held[-1].position, [row for delivery in held for row in delivery.bad_rows]
            )
            held.clear()
            yield whole

    try:
        for delivery in deliveries:
            if delivery.is_provisional:
                yield from release()
                yield delivery
            elif delivery.batch is not None:
                held.append(delivery)
            elif held:
                held[-1].position = delivery.position
            else:
                yield delivery
            batches = [each.batch for each in held if each.batch]
            if (
                sum(len(batch) * max(batch.rows.shape[1], batch.table.num_columns) for batch in batches)
                >= _GATHERED_VALUES
            ):
                yield from release()
    except InputError:
        yield from release()
        raise
    yield from release()


def read_ahead(deliveries: Iterator[Delivery]) -> Generator[Delivery, None, None]:
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, deliveries, None)
        while delivery := coming.result():
            coming = reader.submit(next, deliveries, None)
            yield delivery

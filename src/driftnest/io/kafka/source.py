"""Read every partition of a topic from given offsets, through outages."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from driftnest.errors import warn_now
from driftnest.io.formats.json_lines import JsonRows
from driftnest.io.kafka.client import TIMEOUT_SECONDS, Topic
from driftnest.io.kafka.envelopes import envelopes_of
from driftnest.io.kafka.merge import Merge
from driftnest.io.read_options import ReadOptions
from driftnest.io.steps import InTopic, Read
from driftnest.io.text import PIPE_WAIT_SECONDS
from driftnest.kernels.arrays import Floats
from driftnest.table.chunk import Chunk

OUTAGE_SECONDS = 30.0  # A run that is to stop at the end gives up after this long.
# The second for each partition, while it is ahead in time.
_MESSAGES_PER_CHUNK = 5000
_MOST_WAITING = 20_000
_SECONDS_BETWEEN_LOOKS = 10.0
_LOOK_SECONDS = 2.0
_DEFAULTS = {"group.id": "driftnest", "queued.max.messages.kbytes": 16_384, "fetch.queue.backoff.ms": 10}
# An offset that the topic has dropped must be an error, since rows were lost.
_FIXED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}


class TopicReader:
    """``offsets`` holds the next offset of each partition, and ``ids`` tell whose they are."""

    def __init__(
        self, topic: Topic, offsets: Mapping[int, int], ids: tuple[str, str], options: ReadOptions
    ) -> None:
        self.topic = topic
        self.offsets = dict(offsets)
        self.ids = ids
        self.options = options
        self._consumer = topic.connect("consumer", _DEFAULTS, _FIXED)
        self._admin = topic.connect("admin", {}, {})
        self._assigned: set[int] = set()
        self._behind: set[int] = set()
        self._paused: set[int] = set()
        self._merge = Merge()
        self._next_look = 0.0
        self._n_errors = 0
        self._down_since = 0.0
        reset = topic.setting("consumer", "auto.offset.reset")
        try:
            with self._plain_errors():
                self._look(TIMEOUT_SECONDS, from_end=not offsets and reset in ("latest", "end", "largest"))
        except BaseException:
            self.close()
            raise

    def steps(
        self, keeps_envelopes: bool = False, times_of: Callable[[Chunk], Floats] | None = None
    ) -> Generator[Read, None, None]:
        """With ``times_of``, partitions are merged by time."""
        rows, ahead = (JsonRows(self.topic.address, self.options.columns) for _ in range(2))
        messages: list[Any] = []
        with self._plain_errors():
            while not self.options.stop.is_set() and (self._behind or not self.options.stop_at_end):
                self._watch()
                arrived = self._fetch()
                if times_of and len(self._assigned) > 1:
                    if arrived:
                        self._merge.add(arrived, times_of(ahead.chunk(_lines(arrived))))
                    arrived = self._merge.take(self._behind)
                    self._hold_back_leaders()
                messages += arrived
                is_last = self.options.stop_at_end and not self._behind
                if self.options.on_bad_row == "skip" and not is_last and rows.must_wait(_lines(messages)):
                    yield Read(None)
                    continue
                chunk = rows.chunk(_lines(messages))
                offsets = [(message.partition(), message.offset()) for message in messages]
                chunk.place_of = ["partition {}, offset {}".format(*pair) for pair in offsets].__getitem__
                waiting = {number: held[0].offset() for number, held in self._merge.waiting.items() if held}
                envelopes = envelopes_of(messages) if keeps_envelopes else None
                messages = []
                place = InTopic(offsets, self.offsets | waiting, self.ids, envelopes)
                yield Read(chunk, topic=place, lag=math.nan if self._down_since else self._lag(place.reached))

    def show_progress(self, offsets: Mapping[int, int]) -> None:
        """Tell the broker, for tools that watch a group's lag. Only the checkpoint is read back."""
        if offsets and self.topic.setting("consumer", "group.id") and not self._down_since:
            with contextlib.suppress(self.topic.library.KafkaException):
                self._consumer.commit(offsets=[self._partition(*pair) for pair in offsets.items()])

    def close(self) -> None:
        self._consumer.close()

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self.topic.library.KafkaException as error:
            raise ConnectionError(f"{self.topic.address}: {self.topic.describe(error)}") from None

    def _partition(self, number: int, *offset: int) -> Any:
        return self.topic.library.TopicPartition(self.topic.name, number, *offset)

    def _fetch(self) -> list[Any]:
        """Offsets also pass what is no row: tombstones, and the markers of transactions."""
        codes = self.topic.library.KafkaError
        messages = []
        for message in self._consumer.consume(_MESSAGES_PER_CHUNK, PIPE_WAIT_SECONDS):
            error = message.error()
            number = message.partition()
            if not error:
                self._behind.add(number)
                self.offsets[number] = message.offset() + 1
                if (message.value() or b"").strip():
                    messages.append(message)
            elif error.code() == codes._PARTITION_EOF:
                self._behind.discard(number)
                self.offsets[number] = max(self.offsets[number], message.offset())
            elif error.code() == codes._AUTO_OFFSET_RESET:  # The next look says why.
                self._unassign({number})
            elif self.topic.is_passing(error) or "UNKNOWN_" in error.name():
                self._next_look = 0.0
            else:
                raise ConnectionError(f"{self.topic.address}: {self.topic.describe(error)}")
        return messages

    def _unassign(self, numbers: set[int]) -> None:
        self._consumer.incremental_unassign(list(map(self._partition, numbers & self._assigned)))
        self._assigned, self._behind, self._next_look = self._assigned - numbers, self._behind | numbers, 0.0

    def _watch(self) -> None:
        """The client reconnects by itself, but says nothing, so ask the broker after any error."""
        if time.monotonic() < self._next_look and self._n_errors == self.topic.n_errors:
            return
        try:
            self._look(_LOOK_SECONDS)
        except (ConnectionError, self.topic.library.KafkaException) as error:
            if not self._down_since:
                self._down_since = time.monotonic()
                self._next_look = 0.0
                warn_now(f"The input is out of reach, and the run waits for it. {self.topic.describe(error)}")
            elif self.options.stop_at_end and time.monotonic() - self._down_since > OUTAGE_SECONDS:
                raise
        else:
            if self._down_since:
                warn_now(f"{self.topic.address} is back after {time.monotonic() - self._down_since:.0f} s.")
            self._down_since = 0.0

    def _look(self, seconds: float, from_end: bool = False) -> None:
        """Check that the topic is the same, and take on the partitions that are new."""
        self._admin.poll(0)
        numbers = self.topic.partitions(self._consumer, seconds)
        ids = self.topic.ids(self._admin, seconds)
        reasons = "belongs to another cluster", "was deleted and made again"
        for before, now, reason in zip(self.ids, ids, reasons, strict=True):
            if before and now and before != now:
                self.options.meet_gap(f"{self.topic.address} {reason}, so the old offsets mean nothing.")
                self._unassign(set(self._assigned))
                self.offsets = {}
                self.ids = ids
                self._behind = set()
                self._merge = Merge()
                break
        self.ids = ids[0] or self.ids[0], ids[1] or self.ids[1]
        for number in (number for number in numbers if number not in self._assigned):
            held = self._consumer.get_watermark_offsets(self._partition(number), seconds)
            if not held:
                raise ConnectionError(f"{self.topic.address}: partition {number} does not answer.")
            first, end = held
            offset = self.offsets.get(number, held[from_end])
            if not first <= offset <= end:
                self.options.meet_gap(
                    f"{self.topic.address}: partition {number} holds offsets {first} to {end}, but the run "
                    f"stands at {offset}. Messages were deleted before they were read."
                )
                offset = first
            self._consumer.incremental_assign([self._partition(number, offset)])
            self.offsets[number] = offset
            self._assigned.add(number)
            self._behind.add(number)
        self._next_look, self._n_errors = time.monotonic() + _SECONDS_BETWEEN_LOOKS, self.topic.n_errors

    def _hold_back_leaders(self) -> None:
        full = {number for number, held in self._merge.waiting.items() if len(held) > _MOST_WAITING}
        for change, numbers in (
            (self._consumer.pause, full - self._paused),
            (self._consumer.resume, self._paused - full),
        ):
            if numbers:
                change(list(map(self._partition, numbers)))
        self._paused = full

    def _lag(self, reached: dict[int, int]) -> int:
        return sum(
            max(self._consumer.get_watermark_offsets(self._partition(number), cached=True)[1] - offset, 0)
            for number, offset in reached.items()
        )


def _lines(messages: list[Any]) -> list[str]:
    texts = (message.value().decode(errors="surrogateescape").strip() for message in messages)
    return [text.replace("\n", " ").replace("\r", " ") for text in texts]

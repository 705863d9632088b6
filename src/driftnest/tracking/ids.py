"""The one source of a stream's cluster ids."""

from dataclasses import dataclass

from driftnest.storage.declare import saved
from driftnest.storage.values import Id


@saved
@dataclass
class IdAllocator:
    """Ids count up from 0, and none is used twice.

    Compiled code takes `next_id` and counts on from it. Its caller then gives the count to `skip_to`.
    """

    next_id: Id = 0
    first_new_id: Id = 0  # Those from here on have been issued since the last refresh.

    def issue(self, n_ids: int = 1) -> int:
        """Return the first of so many new ids."""
        first = self.next_id
        self.next_id += n_ids
        return first

    def skip_to(self, next_id: int) -> None:
        self.next_id = max(self.next_id, next_id)

    def settle(self) -> None:
        """A refresh has ended, so no id is new."""
        self.first_new_id = self.next_id

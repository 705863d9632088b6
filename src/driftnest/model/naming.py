"""What users can say about an estimator's clusters, and how they find one."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.model.results import Results
from driftnest.monitor.alert import Alert
from driftnest.monitor.quiet import rules_for
from driftnest.table import frames
from driftnest.table.frames import is_frame
from driftnest.tracking.catalog import MAX_NAME_LENGTH, Note, followed


class Naming(Results):
    def annotate(self, cluster: int, *, name: str | None = None, muted: bool | None = None) -> Self:
        """Name or mute a cluster of the catalog, which then never forgets it. An empty name removes one."""
        catalog = self.stream_.catalog
        if isinstance(cluster, bool) or not isinstance(cluster, Integral) or cluster not in catalog:
            raise InputError(f"The catalog has no cluster {cluster!r}.")
        is_name = isinstance(name, str | None) and len(name or "") <= MAX_NAME_LENGTH
        if not is_name or muted not in (None, True, False):
            raise InputError(
                f"name must be text of up to {MAX_NAME_LENGTH} characters, and muted True or False."
            )
        note = catalog.notes.get(int(cluster), Note())
        if name is not None:
            note = note._replace(name=name or None)
        if muted is not None:
            note = note._replace(muted=bool(muted))
        self.stream_.set_notes(catalog.notes | {int(cluster): note})
        return self

    def merge(self, cluster: int, into: int | None) -> Self:
        """Show a cluster's rows under another's id from now on, in labels and alerts. None undoes it."""
        self.annotate(cluster)  # It refuses an unknown id.
        if into is not None:
            self.annotate(into)
        notes = self.stream_.catalog.notes
        note = notes.get(int(cluster), Note())._replace(same_as=None if into is None else int(into))
        notes = notes | {int(cluster): note}
        if followed(int(cluster), notes) is None:
            raise InputError(f"Cluster {into} is already the same as {cluster}.")
        self.stream_.set_notes(notes)
        return self

    def mark_false(self, alert: Alert, *, undo: bool = False) -> Self:
        """Silence alerts with this one's cluster, cause and feature, unless they are clearly worse."""
        notes = self.stream_.catalog.notes
        note = notes.get(alert.cluster, Note())
        rules = rules_for(alert)
        quiet = tuple(each for each in note.quiet if each not in rules)
        if not undo:
            quiet += tuple(rules)
        self.stream_.set_notes(notes | {alert.cluster: note._replace(quiet=quiet)})
        return self

    def similar(self, row: Any, n: int = 5) -> dict[int, float]:
        """Return the ids most like a row or a text, past clusters too, each with a likeness from 0 to 1."""
        row = frames.as_frame(row)
        stream = self.stream_
        rows = self.factory.later_rows(stream, [row] if not is_frame(row) and np.ndim(row) < 2 else row)
        if len(rows) != 1:
            raise InputError(f"similar takes one row or text; got {len(rows):,}.")
        entries = self.catalog_
        joins = stream.catalog.joins()
        found = dict[int, float]()
        for cluster, likeness in sorted(stream.likeness(rows).items(), key=lambda each: -each[1]):
            entry = entries.get(joins.get(cluster, cluster))
            if entry and entry.state != "merged" and likeness > 0 and len(found) < n:
                found.setdefault(entry.id, likeness)
        return found

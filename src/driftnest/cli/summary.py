"""The summary that ends a run, on standard error."""

from collections import defaultdict

from rich import box
from rich.table import Table
from rich.text import Text

from driftnest.api.run import RunResult
from driftnest.cli.session import console, printable, say
from driftnest.pipeline.event_records import contrast_records
from driftnest.pipeline.features import Encoding
from driftnest.pipeline.totals import SCORE_NAMES, SCORED_ROWS, Totals

_CLUSTERS_SHOWN = 12
_NAMES_SHOWN = 6
_FEATURE_HEADINGS = {
    "number": "Numbers",
    "boolean": "Booleans",
    "category": "Categories",
    "vector": "Vectors",
}


def print_summary(result: RunResult) -> None:
    totals, model = result.totals, result.model
    for note in result.notes:
        say(note)
    _print_columns(result.encoding, model.scale)
    radius = f" (epsilon {model.epsilon_:.3g})" if hasattr(model, "epsilon_") else ""
    say(
        f"{type(model).__name__}{radius} labeled {totals.n_rows:,} rows in {result.seconds:.1f} s. "
        f"Ids used: {totals.n_ids:,}. Noise: {totals.size_of(-1) / max(totals.n_rows, 1):.1%}."
    )
    say(
        "Events: "
        + (", ".join(f"{count:,} {kind}" for kind, count in sorted(totals.events.items())) or "none")
        + "."
    )
    if totals.n_ids:
        console.print(_cluster_table(result))
    if totals.classes:
        console.print(_score_table(totals))


def _print_columns(encoding: Encoding, scale: object) -> None:
    by_kind = defaultdict(list)
    for column in encoding.columns:
        by_kind[column.kind].append(column.name)
    for kind, names in sorted(by_kind.items(), key=lambda item: item[0] not in _FEATURE_HEADINGS):
        heading = _FEATURE_HEADINGS.get(kind, f"Left out ({kind})")
        if kind == "number" and isinstance(scale, str):
            heading += f", scaled by {scale}"
        elif kind == "category":
            heading += ", encoded"
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        say(f"{heading}: {', '.join(names[:_NAMES_SHOWN])}{more}")


def _cluster_table(result: RunResult) -> Table:
    totals, alive = result.totals, result.model.clusters_
    largest = sorted(totals.counts.keys() - {-1}, key=lambda cluster: (-totals.size_of(cluster), cluster))[
        :_CLUSTERS_SHOWN
    ]
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=f"The {len(largest)} largest of {totals.n_ids:,}" if totals.n_ids > len(largest) else None,
    )
    for heading in ("id", "rows", "share"):
        table.add_column(heading, justify="right")
    for heading in ["main class"] * bool(totals.classes) + ["at the end"]:
        table.add_column(heading)
    for cluster in largest:
        size = totals.size_of(cluster)
        cells = [str(cluster), f"{size:,}", f"{size / totals.n_rows:.1%}"]
        if totals.classes:
            cells.append("{} ({:.0%})".format(*totals.main_class(cluster)))
        contrasts = contrast_records(alive[cluster], result.encoding)[:2] if cluster in alive else []
        traits = ", ".join(
            "{feature} {value:.3g} (others {elsewhere:.3g})".format(**contrast) for contrast in contrasts
        )
        table.add_row(
            *(
                Text(printable(cell))
                for cell in (*cells, traits or ("present" if cluster in alive else "gone"))
            )
        )
    return table


def _score_table(totals: Totals) -> Table:
    caption = f"Means over blocks of {SCORED_ROWS:,} rows. Stream ARI takes all rows at once."
    table = Table("", *SCORE_NAMES, "stream ARI", box=box.SIMPLE_HEAD, caption=caption)
    stream_scores = totals.stream_score(), float(len(totals.classes) == 1)
    for name, scores, stream in zip(
        ("this run", "one cluster"), totals.window_scores(), stream_scores, strict=True
    ):
        table.add_row(name, *(f"{score:.3f}" for score in (*scores.values(), stream)))
    return table

"""The table that stands for a model in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from driftnest.tracking.catalog import Profile
from driftnest.tracking.events import Cluster

ROWS_SHOWN = 20


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[object]], n_rows: int) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    caption += f" The {ROWS_SHOWN} largest:" * (n_rows > ROWS_SHOWN)
    body = "".join(line("td", row) for row in rows)
    return f"<p>{escape(caption)}</p><table>{line('th', headings)}{body}</table>"


def clusters_as_html(
    name: str,
    n_rows: int,
    clusters: list[Cluster],
    names: dict[int, str],
    describer: Any,
    profiles: dict[int, Profile],
) -> str:
    """A cluster that is among the ``profiles`` is set apart by that."""
    is_text = any(cluster.keywords or cluster.template for cluster in clusters)
    rows = (
        (
            f"{cluster.id} {names.get(cluster.id, '')}".strip(),
            f"{cluster.weight:,.0f}",
            f"{cluster.age:,.0f}",
            *(_words(cluster) if is_text else _numbers(cluster, describer, profiles.get(cluster.id))),
        )
        for cluster in sorted(clusters, key=lambda each: -each.weight)[:ROWS_SHOWN]
    )
    caption = f"{name} has seen {n_rows:,} rows. Clusters: {len(clusters):,}."
    headings = ("keywords", "example") if is_text else ("center", "set apart by")
    return html_table(caption, ("id", "weight", "age", *headings), rows, len(clusters))


def _words(cluster: Cluster) -> tuple[str, str]:
    return cluster.template or ", ".join(cluster.keywords), "".join(cluster.texts[:1])[:200]


def _numbers(cluster: Cluster, describer: Any, profile: Profile | None) -> tuple[str, str]:
    cells = [each for cell in describer.row(cluster.center).values() for each in np.ravel(cell).tolist()]
    center = ", ".join(f"{each:.4g}" if isinstance(each, float) else str(each) for each in cells[:4])
    return center + ", …" * (len(cells) > 4), describer.traits(profile or cluster)

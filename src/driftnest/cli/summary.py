"""The summary that ends a run, on standard error."""

import heapq
from collections import defaultdict
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from driftnest.api.run import RunResult
from driftnest.cli.session import console, printable, say
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.keyed.estimator import KeyedClusterer, busiest_keys
from driftnest.model.learners import learner_for
from driftnest.model.scaling import LEARNED_SCALES, Scaler
from driftnest.pipeline.totals import SCORE_NAMES, SCORED_ROWS, Totals
from driftnest.table.columns import Column
from driftnest.table.describer import Describer
from driftnest.table.encoding import Encoding

ROWS_SHOWN = 12
_NAMES_SHOWN = 6
_VIEWS = {"order": "for states that follow each other", "density": "for sources whose rows are mixed"}
_FEATURE_HEADINGS = {
    "number": "Numbers",
    "boolean": "Booleans",
    "category": "Categories",
    "vector": "Vectors",
    "text": "Text",
}


def print_summary(result: RunResult) -> None:
    totals = result.details.totals
    model = result.model
    for note in result.notes:
        say(note)
    if not result.is_complete:
        say("Stopped before the end of the input.")
    if not totals.n_rows:
        return say(f"No rows were labeled, and {totals.n_skipped:,} were skipped.")
    learner = learner_for(model)
    is_keyed = learner.is_keyed
    print_columns(result.details.encoding, learner.template.scale)
    if learner.template.scale == "auto":
        _print_scaling(
            result.details.encoding, [each.stream_.scaler for each in learner.models.grown.values()]
        )
    if hasattr(type(learner.template), "view_"):
        _print_views(result.details.encoding, list(learner.models.grown.values()), is_keyed)
    radius = f" (epsilon {model.epsilon_:.3g})" if hasattr(model, "epsilon_") else ""
    name = type(learner.template).__name__
    say(
        f"{name}{radius} labeled {totals.n_rows:,} rows in {result.seconds:.1f} s. "
        + f"Keys: {len(learner.models.current_keys):,}. " * learner.has_keys
        + f"Ids used: {totals.n_ids:,}. " * (not is_keyed)
        + f"Noise: {result.n_noise / totals.n_rows:.1%}."
    )
    if totals.n_skipped:
        say(f"Bad rows skipped: {totals.n_skipped:,}.")
    events = ", ".join(f"{count:,} {kind}" for kind, count in sorted(totals.events.items()))
    say(f"Events: {events or 'none'}.")
    if learner.template.alerts:
        alerts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(totals.alerts.items()))
        say(f"Alerts: {alerts or 'none'}.")
    if is_keyed:
        console.print(key_table(model))
    elif totals.n_ids:
        console.print(_cluster_table(result))
    if isinstance(model, FleetClusterer):
        for line in peer_lines(model.unlike_peers()):
            say(line)
    if totals.classes:
        console.print(_score_table(totals, is_keyed))
    return None


def peer_lines(reasons: dict[str, str]) -> list[str]:
    lines = [f"  {key} {reason}" for key, reason in list(reasons.items())[:ROWS_SHOWN]]
    return [f"Keys unlike their peers: {len(reasons) or 'none'}.", *lines]


def print_plan(result: RunResult) -> None:
    """The answer of a dry run is its output, so it goes to standard output."""
    lines = list(result.notes)
    findings = result.details.encoding.findings
    width = min(max((len(name) for name in result.columns), default=0), 40)
    for column in result.details.encoding.columns:
        became = f"{'feature' if column.is_feature else 'no feature'}: {column.kind}"
        doubt = findings[column.name][0].name if column.is_feature and column.name in findings else None
        details = [
            *filter(None, [result.details.encoding.origins.get(column.name)]),
            *_marks(column),
            *[f"missing values become {'the one before' if column.fills_with_previous else column.fill}"]
            * (column.fill is not None),
            *[f"may be {doubt}"] * bool(doubt),
        ]
        lines.append(f"{column.name:{width}}  {', '.join([became, *details])}")
    print("\n".join(map(printable, lines)))


def _marks(column: Column) -> list[str]:
    marks = ["rate"] * column.is_rate + ["log"] * column.is_log + [f"in {column.unit}"] * bool(column.unit)
    return marks + [f"weight {column.weight:g}"] * (column.weight != 1)


def key_table(keyed: KeyedClusterer) -> Table:
    busiest = busiest_keys(keyed.key_models)
    n_keys = len(keyed.key_models)
    caption = f"The {len(busiest)} busiest of {n_keys:,}" if n_keys > len(busiest) else None
    table = Table("key", "rows", "clusters", box=box.SIMPLE_HEAD, caption=caption)
    for key, n_rows, n_clusters in busiest:
        table.add_row(Text(printable(key)), n_rows, str(n_clusters))
    return table


def print_columns(encoding: Encoding, scale: object) -> None:
    by_kind = defaultdict(list)
    for column in encoding.columns:
        marks = _marks(column)
        by_kind[column.kind].append(column.name + f" ({', '.join(marks)})" * bool(marks))
    for kind, names in sorted(by_kind.items(), key=lambda item: item[0] not in _FEATURE_HEADINGS):
        heading = _FEATURE_HEADINGS.get(kind, f"Left out ({kind})")
        if kind == "number" and scale in LEARNED_SCALES:
            heading += ", scaled by range without glitches" if scale == "auto" else f", scaled by {scale}"
        elif kind == "category":
            heading += ", encoded"
        _say_names(heading, names)


def _print_scaling(encoding: Encoding, scalers: list[Scaler]) -> None:
    """Name the columns that got more than a division, under any key."""
    scalers = [each for each in scalers if each.compression or each.steps.any()]
    findings = {
        "Heavy-tailed, so on a log scale": np.any([each.is_compressed for each in scalers], axis=0),
        "Only a few steps wide, so given less weight": np.any([each.is_coarse for each in scalers], axis=0),
    }
    for heading, flags in findings.items():
        names = [encoding.feature_names()[feature] for feature in np.flatnonzero(flags)]
        if names:
            _say_names(heading, names)


def _print_views(encoding: Encoding, models: list[Any], is_keyed: bool) -> None:
    """Say which view gives the labels, and which columns oscillate, under any key."""
    views = [model.view_ for model in models]
    if is_keyed and views:
        counts = [f"{views.count(view):,} by {view}" for view in _VIEWS if view in views]
        say(f"Views of the keys: {', '.join(counts)}.")
    elif views:
        say(f"View: by {views[0]}, {_VIEWS[views[0]]}.")
    spans = [model.rhythm_ for model in models if model.rhythm_]
    if not spans:
        return
    rows = " to ".join(f"{span:,}" for span in sorted({min(spans), max(spans)}))
    where = f" at {len(spans):,} of {len(models):,} keys" if is_keyed else ""
    features = np.unique(np.concatenate([model.oscillating_features_ for model in models]))
    slots = encoding.slots()
    # A metric may have more dimensions than there are features.
    names = [slots[feature][0].name for feature in features if feature < len(slots)]
    _say_names(
        f"Oscillating{where}, so described by their swings over {rows} rows", list(dict.fromkeys(names))
    )


def _say_names(heading: str, names: list[str]) -> None:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    say(f"{heading}: {', '.join(names[:_NAMES_SHOWN])}{more}")


def _cluster_table(result: RunResult) -> Table:
    totals = result.details.totals
    catalog = result.model.catalog_
    has_names = any(entry.name for entry in catalog.values())
    describer = Describer(result.details.encoding, result.model.metadata_)
    largest = heapq.nlargest(ROWS_SHOWN, sorted(totals.counts.keys() - {-1}), key=totals.size_of)
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=f"The {len(largest)} largest of {totals.n_ids:,}" if totals.n_ids > len(largest) else None,
    )
    for heading in ("id", "rows", "share"):
        table.add_column(heading, justify="right")
    for heading in ["name"] * has_names + ["main class"] * bool(totals.classes) + ["state", "sets it apart"]:
        table.add_column(heading)
    for cluster in largest:
        size = totals.size_of(cluster)
        cells = [str(cluster), f"{size:,}", f"{size / totals.n_rows:.1%}"]
        entry = catalog.get(cluster)
        cells += [(entry and entry.name) or ""] * has_names
        if totals.classes:
            cells.append("{} ({:.0%})".format(*totals.main_class(cluster)))
        cells += [entry.state, describer.traits(entry.profile)] if entry else ["gone", ""]
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _score_table(totals: Totals, is_keyed: bool) -> Table:
    caption = f"Means over blocks of {SCORED_ROWS:,} rows." + " Stream ARI takes all rows at once." * (
        not is_keyed
    )
    table = Table("", *SCORE_NAMES, *["stream ARI"] * (not is_keyed), box=box.SIMPLE_HEAD, caption=caption)
    names = "this run", "one cluster a key" if is_keyed else "one cluster"
    streams = totals.stream_score(), float(len(totals.classes) == 1)
    for name, scores, stream in zip(names, totals.window_scores(), streams, strict=True):
        table.add_row(name, *(f"{score:.3f}" for score in (*scores.values(), *[stream] * (not is_keyed))))
    return table

"""Follow topics in a table of text embeddings, with a column `label` that tags each row.

python examples/topics.py stackoverflow_titles.parquet
"""

import sys

import pyarrow.parquet as pq

from driftnest import AutoStream

table = pq.read_table(sys.argv[1])
tags, model = table["label"].to_pylist(), AutoStream(metric="cosine")

for batch in table.drop_columns("label").to_batches(500):
    for event in model.partial_fit(batch).events_:
        for topic in event.related if event.kind == "split" else [event.cluster]:
            cluster = model.clusters_.get(topic)
            typical = f"like rows tagged {[tags[row] for row in cluster.exemplar_rows]}" if cluster else ""
            print(f"Row {event.row:,}: {event.kind}, topic {topic} {typical}")

print(f"{len(model.clusters_)} topics at the end.")

"""Follow the topics in a Parquet file's column `text`, and print each new one with its keywords.

python examples/topics.py questions.parquet
"""

import sys

import pyarrow.parquet as pq

from driftnest import TopicStream

model = TopicStream()
for batch in pq.ParquetFile(sys.argv[1]).iter_batches(500, columns=["text"]):
    for event in model.partial_fit(batch["text"]).events_:
        if topic := event.profile:
            print(
                f"Row {event.row:,}: {event.kind} of {', '.join(topic.keywords[:4])}, like {topic.texts[0]!r}"
            )

print(f"{len(model.clusters_)} topics at the end.")

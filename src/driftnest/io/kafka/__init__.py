"""Kafka topics of JSON messages, through confluent-kafka.

Read `source.py` first, which reads every partition of a topic from given offsets. `merge.py` interleaves the
partitions by time, `sink.py` writes to a topic, and `client.py` has the addresses and settings of both.
"""

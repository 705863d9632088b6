"""Kafka topics of JSON messages, through confluent-kafka."""

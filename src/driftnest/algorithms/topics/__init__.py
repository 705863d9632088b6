"""TopicStream: topics in texts, and templates in logs."""

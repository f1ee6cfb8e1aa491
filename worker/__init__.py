"""Per-key sliding windows over Kafka, exactly once."""

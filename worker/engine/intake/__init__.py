"""From a batch of records to events that have a key and a time."""

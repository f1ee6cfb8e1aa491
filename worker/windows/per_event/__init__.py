"""Windows that give a row for every event."""

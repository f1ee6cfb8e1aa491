"""Each key's items, in memory."""

"""From a window's results to the sink's records."""

"""Tumbling, hopping and cumulative windows."""

"""Fetching schemas from a registry, without holding up the loop."""

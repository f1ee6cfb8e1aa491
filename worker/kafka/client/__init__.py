"""Connections, signing in, and batches of records."""

"""Avro records and rows. Its library is an install extra."""

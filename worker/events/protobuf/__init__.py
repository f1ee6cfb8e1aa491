"""Protobuf records. Its libraries are an install extra."""

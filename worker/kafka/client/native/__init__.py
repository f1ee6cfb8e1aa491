"""The writer on librdkafka's C API, which makes no Python call for a record."""

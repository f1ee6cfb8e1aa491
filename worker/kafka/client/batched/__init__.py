"""The batch reader, which fetches whole record batches and makes no object for a record."""

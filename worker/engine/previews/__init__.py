"""What a pipeline file would do, in words for `validate --connect`."""

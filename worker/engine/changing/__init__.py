"""What becomes of stored windows when the pipeline file changes, or is rebuilt."""

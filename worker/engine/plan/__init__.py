"""What is worked out once from a pipeline, and shared by all its tasks."""

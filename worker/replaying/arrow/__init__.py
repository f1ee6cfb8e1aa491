"""Arrow's columns as words, and words as Arrow's columns."""

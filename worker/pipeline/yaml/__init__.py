"""A pipeline file as a tree of text with line numbers, before any key has a meaning."""

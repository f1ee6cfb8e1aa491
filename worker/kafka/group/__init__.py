"""The consumer group: who is in it, with which file, and who owns what."""

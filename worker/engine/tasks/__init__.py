"""The work of one input partition, and its checkpoints."""

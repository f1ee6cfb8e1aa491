"""Finding a partition's stored state, and rebuilding its task from it."""

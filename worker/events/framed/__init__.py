"""Records that name their schema by an id, in any of the three formats."""

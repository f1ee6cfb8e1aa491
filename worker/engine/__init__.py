"""One partition's work, with no I/O and no clock: records in; rows, dead letters and state out."""

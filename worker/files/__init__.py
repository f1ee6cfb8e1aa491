"""Files of events, read as a stream of numbered records for `twostack replay`."""

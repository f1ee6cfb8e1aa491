"""Each kind of window: which items a row covers, and when it is due."""

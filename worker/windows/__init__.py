"""The two queues, and one file for each kind of window."""

"""Totals over a sliding range of items: the two queues, and the ring that they run on."""

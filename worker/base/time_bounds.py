"""Bounds on times. Those beyond every real one leave room in 64 bits for adding a window's size."""

from typing import Final

NEVER: Final = -(2**61)
FOREVER: Final = 2**61
NO_START: Final = 2**57  # unlike those two, it may be stored in an item
YEARS_2000_TO_2100 = range(946_684_800_000, 4_102_444_800_000)  # where a time is likely to be

"""Bounds beyond every real time, with room left in 64 bits for adding a window's size."""

from typing import Final

NEVER: Final = -(2**61)
FOREVER: Final = 2**61
NO_START: Final = 2**57  # unlike those two, it may be stored in an item

"""An array of 64-bit integers that compiled code indexes directly."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64
from cython import p_longlong


@cython.final
@cython.no_gc
@cython.cclass
class Words:
    """Zeroed at first. `at` has no bounds check: index it below `size`, and never by input."""

    size: i64
    buffer: bytearray
    at: p_longlong

    def __init__(self, size: i64) -> None:
        self.size = size
        self.buffer = bytearray(8 * size)
        if cython.compiled:
            self.at = cython.cast(p_longlong, cython.cast(cython.p_char, self.buffer))
        else:
            view: Any = memoryview(self.buffer).cast("q")
            self.at = view

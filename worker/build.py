"""Whether this installation runs compiled."""

import cython

COMPILED: bool = cython.compiled

"""The garbage collector's settings for a process that holds window state."""

import gc


def tune_gc() -> None:
    """Window state has no cycles, so the usual frequent passes over it would find nothing."""
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)

"""Has glibc reuse the memory of responses. Fresh pages for each would double their cost."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MOST_FROM_A_HEAP = 32 << 20


def keep_memory_for(response_bytes: int) -> None:
    """For the whole process. A worker that is short of memory lowers what is kept again."""
    libc, largest = ctypes.CDLL(None), min(4 * response_bytes, _MOST_FROM_A_HEAP)
    if hasattr(libc, "malloc_trim"):  # so it is glibc
        libc.mallopt(_M_MMAP_THRESHOLD, largest)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * largest)

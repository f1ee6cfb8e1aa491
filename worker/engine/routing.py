"""Which windowed partition a key belongs to."""

from __future__ import annotations

import cython
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.windows.items import Batch


def split(batch: Batch, targets: i64) -> list[Batch]:
    """By a hash of the key, which is part of the format: state can't follow a key that moves."""
    batches: list[Batch] = [Batch() for _ in range(targets)]
    for index in range(len(batch.items)):
        key: str = batch.keys[index]
        digest: cython.ulonglong = xxh3_64_intdigest(key.encode())
        target: i64 = digest % cython.cast(cython.ulonglong, targets)
        batches[target].add(key, batch.items[index])
    return batches

"""Which windowed partition a key belongs to."""

from __future__ import annotations

import cython
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.state.batch import Batch


def split(batches: tuple[Batch, ...], targets: i64) -> dict[int, Batch]:
    """By a hash of the key, which is part of the format: state can't follow a key that moves."""
    shares: dict[int, Batch] = {}
    batch: Batch
    for batch in batches:
        for index in range(len(batch.keys)):
            key: str = batch.keys[index]
            digest: cython.ulonglong = xxh3_64_intdigest(key.encode())
            target: i64 = digest % cython.cast(cython.ulonglong, targets)
            share: Batch | None = shares.get(target)
            if share is None:
                share = shares[target] = Batch(batch.items)
            share.lend(key, batch.events.at[index], batch.words.at, index * batch.items.width)
    return shares

"""Where a batch's items go: to their roll-ups, and to the windowed partitions of their keys."""

from __future__ import annotations

from typing import Any

import cython
from cython import longlong as i64
from xxhash import xxh3_64_intdigest

from worker.sliding.items import DUE, TIME, WINDOWS
from worker.state.batch import Batch
from worker.words.word import move


@cython.ccall
def owner_of(key: str, targets: i64, part: Any) -> i64:
    """By a hash of the key, or of its `part` if that is not None.

    The hash is part of the format: state can't follow a key that moves.
    """
    hashed: str = key if part is None else part(key)
    digest: cython.ulonglong = xxh3_64_intdigest(hashed.encode())
    target: i64 = digest % cython.cast(cython.ulonglong, targets)
    return target


def split(batches: tuple[Batch, ...], targets: i64, part: Any) -> dict[int, Batch]:
    shares: dict[int, Batch] = {}
    batch: Batch
    for batch in batches:
        for index in range(len(batch.keys)):
            key: str = batch.keys[index]
            target = owner_of(key, targets, part)
            share: Batch | None = shares.get(target)
            if share is None:
                share = shares[target] = Batch(batch.items)
            share.borrow(batch, index)
    return shares


def rolled_up(batch: Batch, part: Any) -> Batch:
    """Its panes, merged by that part of their keys. So a roll-up costs nothing for each event."""
    items, words, totals = batch.items, batch.words.at, Batch(batch.items)
    indexes: dict[Any, Any] = {}
    for index in range(len(batch.keys)):
        key, item = part(batch.keys[index]), index * items.width
        rows = items.first_row(words, item), words[item + DUE]
        pane = key, words[item + TIME], words[item + WINDOWS], rows
        if pane not in indexes:
            indexes[pane] = len(totals.keys)
            place = totals.add(key, 0)
            move(totals.words.at, place, words, item, items.plain)
        total: i64 = indexes[pane]
        totals.events.at[total] += batch.events.at[index]
        items.merge(totals.words.at, total * items.width, words, item)
    return totals

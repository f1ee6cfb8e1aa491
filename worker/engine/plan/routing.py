"""Where a batch's items go: to their roll-ups, and to the windowed partitions of their keys."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.engine.plan.key_fields import KeyPart
from worker.sliding.items import Items
from worker.state.batch import Batch
from worker.words.array import held
from worker.words.index import Index
from worker.words.texts import xxh3
from worker.words.word import Block, Word, move


def owner_of(key: str, targets: int, part: KeyPart | None) -> int:
    """Any thread may call this one."""
    hashed = held(key if part is None else part(key))
    return owner_by_hash(hashed.at[0], targets)


@cython.cfunc
def owner_by_hash(text: Word, targets: i64) -> i64:
    """Of a key, or of its part. It is part of the format: state can't follow a key that moves."""
    target: i64 = xxh3(text) % cython.cast(cython.ulonglong, targets)
    return target


def split(
    batches: tuple[Batch, ...], targets: i64, part: KeyPart | None, by: i64 = -1
) -> dict[int, Batch]:
    """`by` is the place among an item's values of another key, which items may lack."""
    shares: dict[int, Batch] = {}
    by_target: list[Any] = [None] * targets
    batch: Batch
    for batch in batches:
        for index in range(batch.keys.size):
            key = batch.keys.at[index]
            if by >= 0:
                key = batch.words.at[index * batch.items.width + batch.items.plain + by]
            if not key:
                continue
            target = owner_by_hash(key if part is None else part.of(key), targets)
            own: Batch | None = by_target[target]
            if own is None:
                own = by_target[target] = shares[target] = Batch(batch.items)
            own.borrow(batch, index)
    return shares


def rolled_up(batch: Batch, part: KeyPart) -> Batch:
    """Its panes, merged by that part of their keys. So a roll-up costs nothing for each event."""
    items, words, totals = batch.items, batch.words.at, Batch(batch.items)
    alike: dict[Any, Index] = {}  # by their plain words: the index of each part's total
    for index in range(batch.keys.size):
        item = index * items.width
        if not (index and is_like_previous(items, words, item)):
            plain = tuple([words[item + word] for word in range(items.plain)])
            known: Index = alike.setdefault(plain, Index())
        before, key = known.used, part.of(batch.keys.at[index])
        at = 2 * known.find_or_add(key) + 1
        if known.used > before:
            known.entries.at[at] = totals.keys.size
            place = totals.add(key, 0)
            move(totals.words.at, place, words, item, items.plain)
        total = known.entries.at[at]
        totals.events.at[total] += batch.events.at[index]
        items.merge(totals.words.at, total * items.width, words, item)
    return totals


@cython.cfunc
def is_like_previous(items: Items, words: Block, item: i64) -> bint:
    is_like: bint = True
    for word in range(item, item + items.plain):
        is_like = is_like and words[word] == words[word - items.width]
    return is_like

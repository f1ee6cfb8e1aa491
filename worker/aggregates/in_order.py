"""Aggregates that need their values in order, though a pane's may come in any."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, final

import cython
from cython import bint
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.stored import require
from worker.base.time_bounds import FOREVER
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, put, value_of, word_of

_STAMP = itemgetter(0, 1, 2)


@cython.cclass
class InOrder(Monoid):
    """A partial is `(total,)`, boxed because a total may be None or a list.

    An open partial is a list of (time, origin, arrival, unit), which `seal` sorts and joins. A pane
    that only the clock has closed keeps that list after its total.
    """

    def __init__(self, *identity: Any, is_numeric: bool = False) -> None:
        super().__init__(*identity, is_numeric=is_numeric)
        self.commutative = False

    @cython.cfunc
    def join(self, older: Any, newer: Any) -> Any:
        """Two totals, as one."""
        raise NotImplementedError

    @cython.cfunc
    def total_data(self, total: Any) -> Any:
        """What is stored, which is no list."""
        raise NotImplementedError

    @cython.cfunc
    def checked_total(self, data: Any) -> Any:
        raise NotImplementedError

    @final
    @cython.cfunc
    def add_unit(self, into: Block, at: i64, unit: Any, stamp: Stamp) -> None:
        if not (self.commutative or stamp.in_order):
            # Values that missed their pane's close follow its others, in order of arrival alone.
            time = FOREVER if stamp.behind else stamp.time
            unit = [(time, stamp.origin, stamp.arrival, *unit)]
        put(into, at, word_of(self.joined(value_of(into[at]), unit)))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        put(into, at, word_of(self.joined(value_of(into[at]), value_of(other[source]))))

    @cython.cfunc
    def seal(self, into: Block, at: i64, for_good: bint) -> None:
        partial = value_of(into[at])
        if type(partial) is list:
            total = self.sealed(partial)
            put(into, at, word_of(total if for_good else (*total, partial)))

    @final
    @cython.cfunc
    def unseal(self, into: Block, at: i64, time: i64) -> None:
        """Hears that the pane of that time is about to join another, which may be open."""
        partial = value_of(into[at])
        if type(partial) is tuple and not self.commutative:
            units = partial[1].copy() if len(partial) > 1 else [(time, -1, 0, *partial)]
            put(into, at, word_of(units))

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        out.value(self.to_data(block, at))

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, word_of(self.from_data(source.value())))

    @final
    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        partial = value_of(block[at])
        if type(partial) is tuple and len(partial) > 1:
            partial = partial[1]
        if type(partial) is list:
            return [(*entry[:3], self.total_data(entry[3])) for entry in partial]
        return self.total_data(partial[0])

    @final
    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        if type(data) is not list:
            return (self.checked_total(data),)
        require(bool(data))
        return [(int(t), int(at), int(n), self.checked_total(unit)) for t, at, n, unit in data]

    @final
    @cython.cfunc
    def joined(self, partial: Any, other: Any) -> Any:
        if type(other) is list and type(partial) is not tuple:
            units = partial or []
            units += other
            return units
        if partial is None:
            return other
        return (self.join(self.sealed(partial)[0], self.sealed(other)[0]),)

    @final
    @cython.cfunc
    def sealed(self, partial: Any) -> Any:
        if type(partial) is not list:
            return partial
        total = None
        for entry in sorted(partial, key=_STAMP):
            total = self.joined(total, entry[3:])
        return total

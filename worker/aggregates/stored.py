"""How an aggregate's partials and prepared values are stored, and checked when they come back."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import StateError
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, int_of, is_int, is_number, put

LATEST_TIME: Final = 2**58
MOST_EVENTS: Final = 2**53  # a stored count is below this, so that adding counts can't overflow


@cython.cclass
class Stored:
    """By default a partial is stored as its one word, or as an array of them."""

    # Names the partial in stored state. Aggregates with one identity share their partials.
    identity: tuple[Any, ...]
    width: i64  # of a partial, in words
    is_numeric: bint  # whether its values are read as numbers first

    @cython.cfunc
    def is_sound(self, block: Block, at: i64) -> bint:
        """Whether a partial that has been read back has all that the aggregate relies on."""
        raise NotImplementedError

    @cython.cfunc
    def write(self, block: Block, at: i64, out: Packer) -> None:
        """A partial that is not empty."""
        if self.width > 1:
            out.array(self.width)
        for index in range(self.width):
            out.word(block[at + index])

    @cython.cfunc
    def read(self, into: Block, at: i64, source: Unpacker) -> None:
        require(self.width == 1 or source.array() == self.width)
        for index in range(self.width):
            put(into, at + index, source.word())
        require(self.is_sound(into, at))

    @cython.cfunc
    def write_value(self, block: Block, at: i64, out: Packer) -> None:
        """An event's prepared value, which is not empty. So is the one that is read below."""
        out.word(block[at])

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, source.word())
        require(is_number(into[at]) or not self.is_numeric)


@cython.cfunc
def require(is_sound: bint) -> None:
    if not is_sound:
        raise StateError("an aggregate's partial is damaged")


@cython.cfunc
def is_time(word: Word) -> bint:
    return is_int(word) and -LATEST_TIME < int_of(word) < LATEST_TIME


@cython.cfunc
def is_count(word: Word) -> bint:
    return is_int(word) and 0 < int_of(word) < MOST_EVENTS

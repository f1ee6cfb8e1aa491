"""What a window asks before it writes a row."""

from __future__ import annotations

from typing import Final

import cython
from cython import bint
from cython import longlong as i64

from worker.base.time_bounds import NEVER
from worker.words.word import Block

# What becomes of a stepped row.
WRITE: Final = 0
SKIP: Final = 1
REVISE: Final = 2


@cython.cclass
class Gate:
    """This one lets every row through.

    The fields settle the ordinary row. While `is_open`, a window needs to call nothing but `shows`.
    """

    is_open: bint
    is_shut: bint  # the window writes no rows, and is only asked
    shown_from: i64  # a row that starts earlier is incomplete, and is withheld
    written_to: i64  # rows that end by this time may exist already

    def __init__(self) -> None:
        self.is_open, self.is_shut = True, False
        self.shown_from = self.written_to = NEVER

    @cython.cfunc
    @cython.inline
    def shows(self, start: i64) -> bint:
        return start >= self.shown_from

    # Stepped windows. A key's `mark` is its place in the order of a step.

    @cython.cfunc
    def passed_by(self, mark: str) -> i64:
        """The key's rows up to this end are done with, and need no look."""
        return NEVER

    @cython.cfunc
    def fate_of_step(self, key: str, end: i64, mark: str, is_owed: bint) -> i64:
        """For a row up to `written_to`. `is_owed` if it has gained an event that it had not had."""
        return WRITE

    @cython.cfunc
    def revises_stragglers(self) -> bint:
        """Whether a row that is still to be made can take a straggler only as a revision."""
        return False

    # Per-event windows and sessions.

    @cython.cfunc
    def lets_event(self, key: str, turn: i64, origin: i64, arrival: i64, cursor: Block) -> bint:
        """Whether its row is to be written. `cursor` is the latest stamp of any event taken."""
        return True

    @cython.cfunc
    def renumber(self, key: str, turn: i64, origin: i64, arrival: i64, number: i64) -> None:
        """Hears that an `at_once` event loses its origin, and has that number for its arrival."""

# cython: nonecheck=False
"""When to look again at keys that have no row to come, but whose items are still needed."""

from __future__ import annotations

import cython
from cython import longlong as i64

from worker.base.time_bounds import FOREVER
from worker.windows.agenda import Agenda
from worker.words.array import Words


@cython.final
@cython.cclass
class Expiry:
    """A key that goes quiet again and again keeps just its earliest entry."""

    agenda: Agenda
    times: Words  # by id: FOREVER less the time of its entry, and so 0 if it has none

    def __init__(self) -> None:
        self.agenda, self.times = Agenda(2), Words()

    @cython.cfunc
    def expect(self, id: i64, time: i64) -> None:
        if id >= self.times.size:
            self.times.extend(id + 1 - self.times.size)
        if FOREVER - time > self.times.at[id]:
            self.times.at[id] = FOREVER - time
            self.agenda.entry.at[0], self.agenda.entry.at[1] = time, id
            self.agenda.push()

    @cython.cfunc
    def pop(self) -> i64:
        id = self.agenda.pop()
        self.times.at[id] = 0
        return id

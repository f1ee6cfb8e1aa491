"""A key's rows as of a moment, whether or not any row is due."""

from __future__ import annotations

from itertools import islice
from typing import Any

import cython
from cython import longlong as i64

from worker.base.message_pack import unpack
from worker.base.time_bounds import NEVER
from worker.engine.partition_windows import PartitionWindows
from worker.engine.plan.plan import Plan
from worker.engine.rows.replying import ReplyWriter
from worker.sliding.memos import TimeLimit, Unfinished
from worker.windows.per_event.inbox import Inbox
from worker.windows.view import View
from worker.windows.window import WindowSet
from worker.words.array import Words, held
from worker.words.word import Word


@cython.final
@cython.cclass
class Askable:
    """What can be asked about: the pipeline's key, one of its roll-ups, or another key."""

    key_id: str  # empty, unless it is another key
    key_at: i64  # where an event has that
    sets: list[WindowSet]  # all that hold such keys
    views: list[View]  # its windows, in the file's order
    homes: list[WindowSet]  # and their sets

    def __init__(self, windowing: Any, windows: list[Any], key_at: int) -> None:
        self.key_id, self.key_at = windows[0].outline.key, key_at
        self.sets = windowing.sets_of[self.key_id]
        self.views = [windowing.views[window.id] for window in windows]
        self.homes = [windowing.set_of[window.id] for window in windows]


@cython.final
@cython.cclass
class Answerer:
    """Has windows of its own, which write no rows but answers.

    `replay --at` gives them all the events, in order. A worker's own windows stay as they are:
    these peek at one of their keys at a time.
    """

    windowing: Any
    subjects: dict[Any, Askable]  # by another key's id, by a roll-up's fields, or None
    others: list[Askable]  # of other keys
    only: str | None  # see `OneKey`
    ticket_at: i64
    event: Words  # the values of the event that is asked about: its other keys, and what rows show

    def __init__(self, plan: Plan) -> None:
        windowing = self.windowing = PartitionWindows(plan, False, False, True)
        self.event, order = Words(plan.packed.width, True), list(plan.pipeline.windows)
        self.only, self.ticket_at = None, plan.ticket_at
        by_part: dict[Any, list[Any]] = {}
        for window in sorted(plan.all_windows, key=lambda each: order.index(each.name)):
            by_part.setdefault(window.outline.rollup, []).append(window)
        self.others = [Askable(windowing, [x.window], x.slot.value_at) for x in plan.other_keys]
        self.subjects = {part: Askable(windowing, own, -1) for part, own in by_part.items()}
        self.subjects |= {subject.key_id: subject for subject in self.others}

    @cython.cfunc
    def answer(self, key: Word, as_of: i64, source: Any, time_limit: TimeLimit) -> i64:
        """Adds the rows of `event` to those for `take`, and gives how many.

        They are from the windows `source`, or from its own if that is None.
        """
        for other in self.others:
            self.clear_columns(other)
            own, ticket = self.event.at[other.key_at], self.event.at[self.ticket_at]
            output: ReplyWriter = other.views[0].output  # type: ignore[assignment]
            if own and self.only == "":
                inbox: Inbox = self.windowing.inboxes[other.key_id]
                inbox.collect(ticket, output.row.at)
            elif own and self.only in (None, other.key_id):
                if self.only:
                    output.begin_reply(key, ticket)
                self.look(other, own, as_of, source, time_limit)
        return 0 if self.only else self.look(self.subjects[None], key, as_of, source, time_limit)

    def take(self) -> list[bytes]:
        answers: list[bytes] = self.windowing.take_answers()
        return answers

    def finish(self, events: list[tuple[str, list[bytes], list[bytes], Any]]) -> list[bytes]:
        """The rows of events. Each has its key, that key's raw rows, the others', and `include`."""
        writer = self.windowing.writers[0]
        writer.is_raw = False
        for key, rows, others, included in events:
            more = dict(included)
            for raw in others:
                more |= unpack(raw)
            for raw in rows:
                writer.add_finished(key, unpack(raw) | more)
        return self.take()

    def ask(
        self, partitions: list[Any], keys: list[Any], now: int, spent: Any = float
    ) -> list[tuple[bool, int, list[bytes]]]:
        """For each AskedKey: whether any partition has it, its `as_of`, and its rows.

        A partition is its windows and the time that they have reached. Where no time is known,
        `as_of` is NEVER and the rows have `now`.

        It stops once `spent()` gives 1 or more, and so may answer only the first keys, or none.
        Asking again for the rest goes on from there.
        """
        for windowing, _ in partitions:
            for each in windowing.keyed:
                while each.store_deferred():
                    if spent() >= 3:  # a busy loop defers more between any two tries
                        return []
        found, time_limit = [], TimeLimit(spent)
        try:
            for asked in keys:
                found.append(self.ask_one(partitions, asked, now, time_limit))
                if spent() >= 1:
                    break
        except Unfinished:
            pass
        finally:
            rows = iter(self.take())
        return [(is_known, as_of, list(islice(rows, count))) for is_known, as_of, count in found]

    def ask_one(
        self, partitions: list[Any], asked: Any, now: int, time_limit: TimeLimit
    ) -> tuple[bool, int, int]:
        subject: Askable | None = self.subjects.get(asked.other or asked.rollup)
        if subject is None:  # the asker runs another file
            return False, NEVER, 0
        key = held(asked.text)
        newest: i64 = NEVER
        # A key that has expired is empty by the latest of their times, and maybe not before.
        own, reached = max(partitions, key=lambda each: each[1])
        for windowing, time in partitions:
            seen = self.newest_in(windowing.sets_of[subject.key_id], key.at[0])
            if seen > newest:
                newest, own, reached = seen, windowing, time
        self.windowing.lack_as(own)
        as_of = max(reached, newest)
        if asked.before is not None:
            due = reached - own.plan.pipeline.time.grace
            if asked.before > self.first_answer(own.sets_of[subject.key_id], key.at[0], due):
                as_of = asked.before - 1
        for other in self.others:
            self.clear_columns(other)
        for writer in self.windowing.writers:
            writer.is_raw = asked.is_raw
        count = self.look(subject, key.at[0], now if as_of == NEVER else as_of, own, time_limit)
        if subject.key_id:
            names = [column.name for column in subject.views[0].columns]
            self.windowing.writers[0].add_raw(names)
        return newest != NEVER, as_of, count

    @cython.cfunc
    def clear_columns(self, other: Askable) -> None:
        output: ReplyWriter = other.views[0].output  # type: ignore[assignment]
        output.clear_columns()

    @cython.cfunc
    def newest_in(self, sets: list[WindowSet], key: Word) -> i64:
        newest = NEVER
        for windows in sets:
            id = windows.store.find(key)
            if id >= 0:
                newest = max(newest, NEVER + 1, windows.newest_time(id))
        return newest

    @cython.cfunc
    def first_answer(self, sets: list[WindowSet], key: Word, due: i64) -> i64:
        first = NEVER
        for windows in sets:
            first = max(first, windows.first_answer(windows.store.find(key), due))
        return first

    @cython.cfunc
    def look(self, subject: Askable, key: Word, as_of: i64, source: Any, limit: TimeLimit) -> i64:
        """Its own windows may have no event after `as_of`. Those of a `source` are left out."""
        views, homes = subject.views, subject.homes
        count: i64 = 0
        for index in range(len(views)):
            views[index].as_of = as_of
            if not subject.key_id:
                views[index].output.copy_fields(self.event.at, 0)
            if source is None:
                count += homes[index].answer(views[index], key, as_of)
        if source is None:
            return count
        sets: list[WindowSet] = source.sets_of[subject.key_id]
        try:
            for index in range(len(sets)):
                subject.sets[index].peek.until = as_of + 1
                subject.sets[index].open_key(sets[index], key, limit)
            for index in range(len(views)):
                count += homes[index].answer_peeking(views[index], key, as_of)
        finally:
            for windows in subject.sets:
                windows.peek.close()
        return count

"""Session windows. Events are taken in time order, so a key has at most one open session."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.packing import pack, unpack
from worker.windows.history import Aggregation, History
from worker.windows.items import Batch, Codec, Event
from worker.windows.ordered import Ordered
from worker.windows.watermark import FOREVER, NEVER
from worker.windows.window import Output


@cython.final
@cython.no_gc
@cython.cclass
class Session(Event):
    """The stamp of its last event, with the open partials of all of them."""

    start: i64


@cython.cclass
class Sessions(Ordered):
    """`size` is the gap."""

    by_end: Any  # an OrderedDict of the open sessions, the next to close first
    last_closed: Event
    single: History  # for evaluating one session
    stored: list[Event]  # while loading: snapshots of sessions, and events already taken

    def __init__(self, aggregation: Aggregation, output: Output, gap: int, shuffled: bool) -> None:
        super().__init__(aggregation, output, gap, shuffled)
        self.by_end = OrderedDict()
        self.last_closed = self.marker([NEVER, 0, 0])
        self.single = aggregation.new_history("", None)
        self.single.closed = 1
        self.stored = []

    def is_due(self, watermark: int) -> bool:
        return self.next_event(watermark) is not None or self.ended(watermark) is not None

    def advance(self, watermark: int, limit: int) -> int:
        work: i64 = 0
        while work < limit:
            event = self.next_event(watermark)
            session = self.ended(watermark if event is None else event.time)
            if session is not None:
                self.close(session)
            elif event is not None:
                self.items -= 1
                self.extend(self.release(event), event)
            else:
                break
            work += 1
        if not self.keys:
            self.keys, self.by_end = {}, OrderedDict()  # a dict never gives its memory back
        return work

    @cython.cfunc
    def ended(self, time: i64) -> Session | None:
        session: Session | None = next(iter(self.by_end.values()), None)
        return session if session is not None and session.time + self.size <= time else None

    @cython.cfunc
    def extend(self, key: str, event: Event) -> Session:
        session: Session | None = self.keys.get(key)
        if session is None:
            session = Session.__new__(Session)
            session.key, session.start = key, event.time
            session.parts = [None] * len(event.parts)
            self.keys[key] = self.by_end[key] = session
            self.items += 1
        else:
            self.by_end.move_to_end(key)
        session.time, session.origin, session.arrival = event.time, event.origin, event.arrival
        self.merge(session.parts, event.parts)
        return session

    @cython.cfunc
    def close(self, session: Session) -> None:
        key = self.forget(session)
        self.last_closed = self.marker(self.stamp(session))
        # One that starts within a gap of unseen time may be the tail of a longer session.
        seen_from, end = session.start - self.size + 1, session.time + self.size
        if seen_from >= self.complete_from:
            output = self.output
            self.single.items = [session]
            self.aggregation.evaluate(
                self.single, session.start, end, output.row, output.first_value
            )
            self.single.items = []
            output.complete(key, session.start, end, end + self.size)
            if output.is_wanted():
                output.write(key)

    @cython.cfunc
    def forget(self, session: Session) -> str:
        key = session.key
        assert key is not None
        del self.keys[key], self.by_end[key]
        self.items -= 1
        return key

    # Storing.

    @cython.cfunc
    def horizon(self, batch: Batch) -> i64:
        return FOREVER  # a session can go on for ever, so only a snapshot frees its events

    def progress(self) -> list[Any]:
        return [self.stamp(self.cursor), self.stamp(self.last_closed)]

    def snapshot(self, keys: list[str], entries: int) -> None:
        batch, starts = Batch(), []
        while keys and len(batch.items) < entries:
            key = keys.pop()
            session: Session | None = self.keys.get(key)
            if session is not None:
                batch.add(key, session)
                starts.append(session.start)
        if starts and self.journal is not None:
            data = pack([starts, self.codec.encode(batch)])
            self.journal.add("sessions", data, len(starts), FOREVER)

    def resume(self, progress: list[Any]) -> None:
        self.cursor, self.last_closed = self.marker(progress[0]), self.marker(progress[1])

    def load(self, kind: str, data: bytes, codec: Codec) -> None:
        starts, data = unpack(data) if kind == "sessions" else (None, data)
        batch = codec.decode(data)
        for index in range(len(batch.items)):
            event: Event = batch.items[index]  # type: ignore[assignment]
            if starts is not None:
                session: Session = Session.__new__(Session)
                session.time, session.origin, session.arrival = self.stamp(event)
                session.start, session.parts = starts[index], event.parts
                event = session
            event.key = batch.keys[index]
            (self.pending.run if self.cursor < event else self.stored).append(event)

    def settle(self) -> Iterator[None]:
        """Takes the stored events again, writing nothing. A snapshot replaces what preceded it."""
        stored, self.stored = self.stored, []
        stored.sort()
        event: Event
        for count, event in enumerate(stored, 1):
            assert event.key is not None
            session: Session | None = self.keys.get(event.key)
            if session is not None:
                if type(event) is Session or session.time + self.size <= event.time:
                    self.forget(session)
                elif not session < event:
                    continue
            session = self.extend(event.key, event)
            if isinstance(event, Session):
                session.start = event.start
            if count % 50_000 == 0:
                yield
        for session in list(self.by_end.values()):
            if not self.last_closed < session:
                self.forget(session)
        self.settle_pending()

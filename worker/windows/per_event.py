"""Windows that give a row for every event: the last `size` of time, or the last N events of it."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

from worker.windows.history import Aggregation, History
from worker.windows.items import Batch, Codec, Event
from worker.windows.ordered import Ordered
from worker.windows.watermark import FOREVER
from worker.windows.window import Output


@cython.cclass
class PerEvent(Ordered):
    most: i64
    # Every history, as a heap. `due` is when its window would be empty had no event come since.
    expiry: list[History]

    def __init__(
        self, aggregation: Aggregation, output: Output, size: int, shuffled: bool, most: int | None
    ) -> None:
        super().__init__(aggregation, output, size, shuffled)
        self.most = FOREVER if most is None else min(most, FOREVER)
        self.expiry = []

    def is_due(self, watermark: int) -> bool:
        return self.next_event(watermark) is not None or self.has_expired(watermark)

    def advance(self, watermark: int, limit: int) -> int:
        reached: i64 = watermark
        most: i64 = limit
        work: i64 = 0
        while work < most:
            event = self.next_event(reached)
            if event is not None:
                self.write_row(event)
            elif self.has_expired(reached):
                self.done = reached
                self.expire(heappop(self.expiry))
            else:
                break
            work += 1
        if self.next_event(reached) is None:
            self.done = reached
        if not self.keys:
            self.keys = {}  # a dict never gives its memory back
        return work

    @cython.cfunc
    def write_row(self, event: Event) -> None:
        key, time = self.release(event), event.time
        history: History | None = self.keys.get(key)
        if history is None:
            history = self.keys[key] = self.aggregation.new_history(key, event)
            history.closed, history.due = 1, time + self.size
            heappush(self.expiry, history)
        else:
            self.aggregation.append(history, event)
        # Times are whole milliseconds, so (t - size, t] is [start, end).
        start, end = time - self.size + 1, time + 1
        self.items -= self.aggregation.slide(history, start, end, self.most)
        output = self.output
        self.aggregation.evaluate(history, start, end, output.row, output.first_value)
        if history.track is None:
            self.codec.shrink(event)
        if start >= self.complete_from:
            output.complete(history.key, time - self.size, time, time + self.size)
            if output.is_wanted():
                output.write(history.key)

    @cython.cfunc
    def has_expired(self, watermark: i64) -> bint:
        return len(self.expiry) > 0 and self.expiry[0].due <= watermark

    @cython.cfunc
    def expire(self, history: History) -> None:
        end = self.done + 1
        self.items -= self.aggregation.slide(history, end - self.size, end, self.most)
        if not self.aggregation.is_empty(history):
            history.due = self.aggregation.newest(history) + self.size
            heappush(self.expiry, history)
        else:
            del self.keys[history.key]

    # Storing.

    @cython.cfunc
    def horizon(self, batch: Batch) -> i64:
        return batch.newest() + self.size

    def progress(self) -> list[Any]:
        return [self.done, self.stamp(self.cursor)]

    def snapshot(self, keys: list[str], entries: int) -> None:
        batch = Batch()
        while keys and len(batch.items) < entries:
            history: History | None = self.keys.get(keys.pop())
            if history is not None:
                self.aggregation.collect(history, batch)
        self.record("events", batch)

    def resume(self, progress: list[Any]) -> None:
        self.done, self.cursor = progress[0], self.marker(progress[1])

    def load(self, kind: str, data: bytes, codec: Codec) -> None:
        batch = codec.decode(data)
        for index in range(len(batch.items)):
            key = batch.keys[index]
            event: Event = batch.items[index]  # type: ignore[assignment]
            if self.cursor < event:
                event.key = key
                self.pending.run.append(event)
            elif event.time + self.size > self.done:
                self.codec.shrink(event)
                history: History | None = self.keys.get(key)
                if history is None:
                    self.keys[key] = self.aggregation.new_history(key, event)
                else:
                    history.items.append(event)

    def settle(self) -> Iterator[None]:
        self.settle_pending()
        history: History
        for count, history in enumerate(self.keys.values(), 1):
            events = self.in_order(history.items)
            history.items = events[max(0, len(events) - self.most) :]
            history.closed = len(history.items)
            history.due = self.aggregation.newest(history) + self.size
            self.items += history.closed
            self.expiry.append(history)
            if count % 50_000 == 0:
                yield
        heapify(self.expiry)

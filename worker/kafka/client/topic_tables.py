"""Lookup tables that mirror a topic. Every worker reads all of it, outside the group."""

import math
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from confluent_kafka import KafkaException

from worker.base.errors import Pending, Rejected, Unavailable
from worker.engine.messages import Place
from worker.events.formats import make_decoder
from worker.events.framed.decoder import FramedDecoder
from worker.events.paths import WHOLE
from worker.expressions.versions import VersionedTable
from worker.kafka.client.cluster import Cluster, Topic
from worker.kafka.client.errors import error_of
from worker.kafka.client.portable import headers_of
from worker.kafka.client.recent_records import Message, RecentReader
from worker.kafka.client.table_horizon import TableHorizon
from worker.pipeline.model import Pipeline, Source, Time
from worker.replaying.table_records import TableRecords
from worker.replaying.tables import Entries, HasRoom, outgrown

_WAIT_SECONDS = 0.05
_WORK_SECONDS = 0.025
_LONGEST_TURN_SECONDS = 0.2  # any more between two checks was not spent waiting for the tables
_REPEAT_SECONDS = 30
_SPARED_VERSIONS = 100_000


class _Mirror:
    """One table's entries, and how its topic's records change them."""

    def __init__(self, pipeline: Pipeline, name: str, entries: Entries) -> None:
        table = pipeline.tables[name]
        self.name, self.topic, self.table = name, table.topic or "", VersionedTable(entries)
        alone = replace(pipeline, source=Source((self.topic,), table.format), time=Time())
        self._decoder: Any = make_decoder(alone, [WHOLE])
        self._records = TableRecords(table)

    def apply(self, record: Message) -> None:
        """Raises Unavailable, having changed nothing. An entry that can't be read is deleted."""
        framing = [headers_of(record)] if isinstance(self._decoder, FramedDecoder) else []
        raw_key, value, entry = record.key(), record.value(), None
        if raw_key is None:
            raise Rejected("no_key", "it has no key")
        key = self._records.key(self._decoder.key(raw_key, *framing))
        try:
            if value or (framing and value is not None and self._decoder.names_schema(*framing)):
                entry = self._records.entry(self._decoder.tree(value, *framing))
        except Rejected:
            self._put(key, None, record)
            raise
        self._put(key, entry, record)

    def _put(self, key: str, entry: Any, record: Message) -> None:
        time = record.timestamp()[1]  # -1 if there is none, which is before every record
        self.table.put(key, time, entry, record.partition() or 0)


class TopicTables:
    """For the thread that runs the pipeline, so that no table changes in the middle of an event."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Mapping[str, Topic],
        tables: Mapping[str, Entries],
        horizon: TableHorizon,
    ) -> None:
        pipeline, self._clients = cluster.clients.pipeline, cluster.clients
        self._cluster, self._horizon = cluster, horizon
        self._mirrors = [_Mirror(pipeline, name, tables[name]) for name in pipeline.topic_tables]
        own = {each.topic: topics[each.topic] for each in self._mirrors}
        self._reader = RecentReader(cluster, own, sys.maxsize)
        self._checked_at = time.monotonic()
        self.moved_at = time.monotonic()  # when a record was last applied
        self._unread: deque[tuple[_Mirror, Message]] = deque()
        self._skipped: Counter[str] = Counter()
        self._said_at: dict[str, float] = {}

    def load(self, has_room: HasRoom, waiting: Callable[[], None]) -> None:
        """Reads each topic to its end. `waiting` is called all the while, and may raise."""
        for each in self._mirrors:
            self._clients.log.info("reading table %s from %s", each.name, each.topic)
        while self._unread or not self._reader.caught_up:
            try:
                if not self._step(_WAIT_SECONDS) and self._unread:
                    time.sleep(_WAIT_SECONDS)
                # Not sooner, since an old tombstone matters if its key comes back further on.
                if sum(each.table.count_passing() for each in self._mirrors) > _SPARED_VERSIONS:
                    self._forget(math.inf)
                fits = has_room()
            except MemoryError:
                fits = False
            if not fits:
                largest = max(self._mirrors, key=lambda each: each.table.size)
                keys, size = len(largest.table.entries), largest.table.size
                largest.table.clear()
                raise outgrown(largest.name, keys, size - keys)
            waiting()
        self._forget(math.inf)
        for name, count in self.count_entries().items():
            self._clients.log.info("table %s has %s entries", name, f"{count:,}")

    def count_entries(self) -> dict[str, int]:
        return {each.name: each.table.count_entries() for each in self._mirrors}

    def count_older(self) -> dict[str, int]:
        """The versions that are not their key's newest. May be called from any thread."""
        return {each.name: each.table.size - len(each.table.entries) for each in self._mirrors}

    def follow(self, topics: Mapping[str, Topic]) -> bool:
        """Applies what has arrived, for a short while. Gives whether more is waiting."""
        self._reader.widen(topics)
        self._horizon.renew(lambda time: any(x.table.has_expired(time) for x in self._mirrors))
        has_expired = self._forget(time.monotonic() + _WORK_SECONDS)
        return self._apply_some() or has_expired

    def ends(self) -> dict[Place, int]:
        """How far the topics can be read now. It blocks, and may be called from any thread."""
        return self._cluster.stable_ends(self._reader.places())

    def read_to(self, ends: Mapping[Place, int]) -> str | None:
        """Reads on for a short while. Says what is missing, unless all before `ends` is applied."""
        if self._reader.short_of(ends):
            self._apply_some()
        behind, now = self._reader.short_of(ends), time.monotonic()
        waited, self._checked_at = min(now - self._checked_at, _LONGEST_TURN_SECONDS), now
        if self._unread:
            return f"table {self._unread[0][0].name} waits for the schema registry"
        self._reader.watch(behind, waited)
        for place, position in behind.items():
            topic, partition = place
            return f"{topic} partition {partition} is read to offset {position} of {ends[place]}"
        return None

    def close(self) -> None:
        self._reader.close()

    def _apply_some(self) -> bool:
        deadline = time.monotonic() + _WORK_SECONDS
        while self._step(0):
            if time.monotonic() > deadline:
                return True
        return False

    def _forget(self, deadline: float) -> bool:
        """Drops the versions behind the horizon. Gives whether the time ran out."""
        horizon = self._horizon.time
        for each in self._mirrors:
            while each.table.has_expired(horizon):
                each.table.forget(horizon)
                if time.monotonic() > deadline:
                    return True
        return False

    def _step(self, seconds: float) -> bool:
        """Gives whether it got through a batch of records."""
        try:
            for record in () if self._unread else self._reader.read(seconds):
                self._unread += ((x, record) for x in self._mirrors if x.topic == record.topic())
        except KafkaException as exception:
            raise self._clients.errors.failure("read a table", error_of(exception)) from None
        had_any = bool(self._unread)
        while self._unread:
            mirror, record = self._unread[0]
            try:
                mirror.apply(record)
            except Rejected as problem:
                self._skipped[mirror.name] += 1
                count = f"{self._skipped[mirror.name]:,} so far"
                self._warn(mirror, record, f"gives no entry ({count}): {problem}")
            except Unavailable as problem:
                if not isinstance(problem, Pending):
                    self._warn(mirror, record, f"holds the table back: {problem} Retrying.")
                return False
            self._unread.popleft()
        if had_any:
            self.moved_at = time.monotonic()
        return had_any

    def _warn(self, mirror: _Mirror, record: Message, what: str) -> None:
        topic, now = f"{mirror.name} {what[:5]}", time.monotonic()
        if topic not in self._said_at or now - self._said_at[topic] >= _REPEAT_SECONDS:
            self._said_at[topic] = now
            place = f"offset {record.offset()} of {mirror.topic} partition {record.partition()}"
            self._clients.log.warning("table %s: %s %s", mirror.name, place, what)

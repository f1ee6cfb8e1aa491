# mypy: allow-untyped-calls, disable-error-code="assignment"
"""Kafka's record batches, in format 2, as a read_committed consumer sees them."""

from __future__ import annotations

from typing import Any, Final

import cython
import google_crc32c
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.engine.records import (
    KEY_SIZE,
    KEY_START,
    NULL_SIZE,
    OFFSET,
    SPAN_WORDS,
    TIMESTAMP_WORD,
    VALUE_SIZE,
    VALUE_START,
    LazyHeaders,
    Records,
)
from worker.events.decoder import UNREADABLE_NAME
from worker.events.scanning.spans import varint_at, varint_end
from worker.kafka.client.batched.compression import UNCOMPRESSED, Oversized, decompress
from worker.kafka.client.batched.unusual import Unusual
from worker.words.array import Words

# The fields of a batch's header. Its length counts from EPOCH_AT, and its CRC from FLAGS_AT.
LENGTH_AT: Final = 8
EPOCH_AT: Final = 12
FORMAT_AT: Final = 16
CRC_AT: Final = 17
FLAGS_AT: Final = 21
LAST_DELTA_AT: Final = 23
FIRST_TIME_AT: Final = 27
GREATEST_TIME_AT: Final = 35
PRODUCER_AT: Final = 43
COUNT_AT: Final = 57
RECORDS_AT: Final = 61

CODEC_BITS: Final = 7
IS_APPEND_TIME: Final = 8
IS_TRANSACTIONAL: Final = 16
IS_CONTROL: Final = 32

LOW_32_BITS: Final = (1 << 32) - 1
LOW_63_BITS: Final = (1 << 63) - 1
SHORTEST_RECORD: Final = 7
GREATEST: Final = 1 << 60  # offset or timestamp, so that no sum wraps
MOST_TOGETHER: Final = 8 << 20  # bytes that several batches may decompress to at once
MOST_PINNED: Final = 8  # times its own size, which a part may keep in memory by not being copied
crc_of: Any = cython.declare(object, google_crc32c.value)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def big_endian(data: p_const_uchar, at: i64, width: i64) -> i64:
    number: i64 = (data[at] ^ 0x80) - 0x80
    for index in range(1, width):
        number = number * 256 + data[at + index]
    return number


@cython.final
@cython.no_gc
@cython.cclass
class RecordFields:
    """Reads fields in turn, never past `end`. After a bad one, `at` stays beyond `end`."""

    buffer: bytes
    at: i64
    end: i64

    def __init__(self, buffer: bytes, at: i64, end: i64) -> None:
        self.buffer, self.at, self.end = buffer, at, end

    @cython.cfunc
    @cython.inline
    def number(self) -> i64:
        """A zigzag varint."""
        after = varint_end(self.buffer, self.at, self.end)
        if not after:
            self.at = self.end + 1
            return 0
        bits = varint_at(self.buffer, self.at, after)
        self.at = after
        return ((bits >> 1) & LOW_63_BITS) ^ -(bits & 1)

    @cython.cfunc
    @cython.inline
    def size(self, least: i64) -> i64:
        """A number that the bytes which are left can hold."""
        size = self.number()
        if least <= size <= self.end - self.at:
            return size
        self.at = self.end + 1
        return 0

    @cython.cfunc
    @cython.inline
    def skip_bytes(self, least: i64) -> i64:
        """Gives their size."""
        size = self.size(least)
        self.at += max(0, size)
        return size

    @cython.cfunc
    def read_bytes(self) -> bytes | None:
        size = self.skip_bytes(NULL_SIZE)
        if size == NULL_SIZE or self.at > self.end:
            return None
        return self.buffer[self.at - size : self.at]


@cython.cclass
class BatchHeaders(LazyHeaders):
    """A record's headers follow its value, and were checked with it."""

    buffer: bytes
    spans: Words

    @cython.ccall
    def of(self, index: i64) -> Any:
        span = index * SPAN_WORDS
        if not 0 <= span < self.spans.size:
            raise IndexError(index)
        at = self.spans.at[span + VALUE_START] + max(0, self.spans.at[span + VALUE_SIZE])
        if self.buffer[at] == 0:
            return None
        fields = RecordFields(self.buffer, at, len(self.buffer))
        pairs = [(fields.read_bytes(), fields.read_bytes()) for _ in range(fields.size(0))]
        return [(header_name(name or b""), value) for name, value in pairs] or None


def header_name(name: bytes) -> str:
    try:
        return name.partition(b"\0")[0].decode()  # where librdkafka ends it too
    except UnicodeDecodeError:
        return UNREADABLE_NAME


@cython.final
@cython.no_gc
@cython.cclass
class RecordBatches:
    """One partition's part of a fetch. It may begin before `position`, and end in part of a batch.

    Raises Unusual. Invariant: each place in `_starts` has a whole batch, whose CRC is right.
    """

    end: i64  # the offset after its last whole batch, or else `position`
    first_epoch: i64  # of the leaders that wrote what lies between those two offsets
    last_epoch: i64
    epoch: i64  # of the records that were last taken
    _buffer: bytes
    _view: Any
    _position: i64
    _starts: Words  # of the batches that have records to give
    _next: i64  # among those
    _rest: Records | None  # decompressed, and not yet taken
    _goes_singly: bint
    _is_large: bint  # among the parts of its response

    def __init__(
        self, buffer: bytes, start: i64, stop: i64, position: i64, aborted: list[tuple[int, int]]
    ) -> None:
        """`aborted` has the producer and the first offset of each aborted transaction."""
        if not 0 <= start <= stop <= len(buffer):
            raise Unusual("a response is cut short")
        self._buffer, self._view, self._starts = buffer, memoryview(buffer), Words()
        self._position = self.end = position
        self.first_epoch = self.last_epoch = self.epoch = -1
        self._next, self._rest, self._goes_singly = 0, None, False
        self._is_large = MOST_PINNED * (stop - start) >= len(buffer)
        self.sift(start, stop, sorted([(first, by) for by, first in aborted], reverse=True))

    @cython.cfunc
    def sift(self, at: i64, stop: i64, aborted: list[Any]) -> None:
        """`aborted` has first offsets and producers, the earliest last."""
        data: p_const_uchar = self._buffer
        aborting: set[int] = set()  # producers
        following: i64 = 0  # the offset after the batch before
        while at + FORMAT_AT < stop:
            if data[at + FORMAT_AT] != 2:
                raise Unusual("a batch has an old or unknown format")
            end = at + EPOCH_AT + big_endian(data, at + LENGTH_AT, 4)
            if end > stop:
                return
            self.check(at, end, following)
            following = big_endian(data, at, 8) + big_endian(data, at + LAST_DELTA_AT, 4) + 1
            while aborted and aborted[len(aborted) - 1][0] < following:
                aborting.add(aborted.pop()[1])
            flags = big_endian(data, at + FLAGS_AT, 2)
            is_wanted = following > self._position and not flags & IS_CONTROL
            if aborting and (producer := big_endian(data, at + PRODUCER_AT, 8)) in aborting:
                is_wanted = is_wanted and not flags & IS_TRANSACTIONAL
                if flags & IS_CONTROL and self.is_abort_marker(at, end):
                    aborting.remove(producer)
            if is_wanted and big_endian(data, at + COUNT_AT, 4):  # compaction can leave none
                self._starts.append(at)
            if following > self._position:
                self.last_epoch = big_endian(data, at + EPOCH_AT, 4)
                if self.end == self._position:
                    self.first_epoch = self.last_epoch
                self.end = following
            at = end

    @cython.cfunc
    def check(self, at: i64, end: i64, least_offset: i64) -> None:
        data: p_const_uchar = self._buffer
        if end < at + RECORDS_AT:
            raise Unusual("a batch is shorter than its header")
        crc: i64 = crc_of(self._view[at + FLAGS_AT : end])
        if crc != big_endian(data, at + CRC_AT, 4) & LOW_32_BITS:
            raise Unusual("a batch fails its CRC")
        count = big_endian(data, at + COUNT_AT, 4)
        offsets = big_endian(data, at + LAST_DELTA_AT, 4) + 1
        if not (least_offset <= big_endian(data, at, 8) <= GREATEST and 0 <= count <= offsets):
            raise Unusual("a batch has impossible offsets")

    @cython.cfunc
    def is_abort_marker(self, at: i64, end: i64) -> bint:
        data: p_const_uchar = self._buffer
        if not big_endian(data, at + COUNT_AT, 4):
            return False
        fields = RecordFields(self._buffer, at + RECORDS_AT, end)
        for _ in range(4):  # the record's length, flags, time and offset
            fields.number()
        key = fields.read_bytes()  # a version and a type, of two bytes each
        if key is None or len(key) < 4 or big_endian(data, at + FLAGS_AT, 2) & CODEC_BITS:
            raise Unusual("a transaction's marker can't be read")
        return key[2:4] == b"\0\0"

    def take(self, count: i64, limit: i64) -> Records | None:
        """The next records, up to twice `count`, or None after the last.

        Raises Oversized for a batch that decompresses to more than `limit` bytes.
        """
        while self._rest is None or not self._rest._count:
            if self._next == self._starts.size:
                return None
            self._rest = self.unpack(count, limit)
        rest: Records = self._rest
        taken = rest._count if rest._count <= 2 * count else count
        self._rest = rest.part(taken, rest._count)
        return rest.part(0, taken)

    @cython.cfunc
    def unpack(self, count: i64, limit: i64) -> Records | None:
        """Batches of one codec and epoch go into one buffer, unless they can stay in theirs."""
        data: p_const_uchar = self._buffer
        first = self._starts.at[self._next]
        codec = big_endian(data, first + FLAGS_AT, 2) & CODEC_BITS
        self.epoch = big_endian(data, first + EPOCH_AT, 4)
        payloads: list[Any] = []
        total: i64 = 0
        for index in range(self._next, self._next + 1 if self._goes_singly else self._starts.size):
            at = self._starts.at[index]
            is_alike = big_endian(data, at + FLAGS_AT, 2) & CODEC_BITS == codec
            if not is_alike or big_endian(data, at + EPOCH_AT, 4) != self.epoch:
                break
            end = at + EPOCH_AT + big_endian(data, at + LENGTH_AT, 4)
            payloads.append(self._view[at + RECORDS_AT : end])
            total += big_endian(data, at + COUNT_AT, 4)
            if total >= count:
                break
        if codec == UNCOMPRESSED and self._is_large:
            return self.scan(self._buffer, len(payloads), total)
        is_single: bint = len(payloads) == 1
        try:
            buffer = decompress(codec, payloads, limit if is_single else min(limit, MOST_TOGETHER))
        except Oversized:
            if is_single:
                raise
            self._goes_singly = True
            return None
        return self.scan(buffer, len(payloads), total)

    @cython.cfunc
    def scan(self, buffer: bytes, batches: i64, total: i64) -> Records:
        if total * SHORTEST_RECORD > len(buffer):
            raise Unusual("a batch has fewer records than it says")
        headers: BatchHeaders = BatchHeaders.__new__(BatchHeaders)
        records: Records = Records.__new__(Records)
        records.begin(buffer, total, headers)
        headers.buffer, headers.spans, records._count = buffer, records._spans, 0
        fields = RecordFields(buffer, 0, len(buffer))
        data: p_const_uchar = self._buffer
        is_in_place: bint = buffer is self._buffer
        for left in range(batches - 1, -1, -1):
            at = self._starts.at[self._next]
            if is_in_place:
                fields.at = at + RECORDS_AT
                fields.end = at + EPOCH_AT + big_endian(data, at + LENGTH_AT, 4)
            self.scan_batch(at, fields, records)
            self._next += 1
            if (is_in_place or not left) and fields.at != fields.end:
                raise Unusual("a batch has more records than it says")
        return records

    @cython.cfunc
    def scan_batch(self, at: i64, fields: RecordFields, records: Records) -> None:
        data: p_const_uchar = self._buffer
        first_offset, last_delta = big_endian(data, at, 8), big_endian(data, at + LAST_DELTA_AT, 4)
        is_append_time: bint = big_endian(data, at + FLAGS_AT, 2) & IS_APPEND_TIME != 0
        time = big_endian(data, at + (GREATEST_TIME_AT if is_append_time else FIRST_TIME_AT), 8)
        spans = records._spans.at
        delta: i64 = -1
        for _ in range(big_endian(data, at + COUNT_AT, 4)):
            span, earlier = records._count * SPAN_WORDS, delta
            end = fields.size(0)
            end += fields.at
            fields.at += 1  # flags, of which none is in use
            later = fields.number()
            delta = fields.number()
            spans[span + KEY_SIZE] = size = fields.skip_bytes(NULL_SIZE)
            spans[span + KEY_START] = fields.at - max(0, size)
            spans[span + VALUE_SIZE] = size = fields.skip_bytes(NULL_SIZE)
            spans[span + VALUE_START] = fields.at - max(0, size)
            for _header in range(fields.size(0)):
                fields.skip_bytes(0)
                fields.skip_bytes(NULL_SIZE)
            is_timely = -GREATEST <= time <= GREATEST and -GREATEST <= later <= GREATEST
            if not (fields.at == end <= fields.end and earlier < delta <= last_delta and is_timely):
                raise Unusual("a record is malformed")
            spans[span + OFFSET] = first_offset + delta
            spans[span + TIMESTAMP_WORD] = time if is_append_time else time + later
            records._count += first_offset + delta >= self._position

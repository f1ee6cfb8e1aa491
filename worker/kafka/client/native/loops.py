"""The loops over records. Compiled only; librdkafka's objects come as addresses.

Keys and values are copied on the way in and on the way out, so they never point into the other
side's memory. Only `RunHeaders` holds any of librdkafka's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

import cython
from cython import bint
from cython import longlong as i64
from cython.cimports.cpython.bytearray import PyByteArray_AS_STRING
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.worker.kafka.client.native import rdkafka as rd

from worker.engine.records import (
    KEY_SIZE,
    KEY_START,
    NULL_SIZE,
    OFFSET,
    SPAN_WORDS,
    TIMESTAMP_WORD,
    UNSTAMPED,
    VALUE_SIZE,
    VALUE_START,
    LazyHeaders,
    Records,
)
from worker.engine.rows.run import ROW_END, ROW_KEY_SIZE, Rows
from worker.events.decoder import UNREADABLE_NAME
from worker.words.array import Words

MOST_AT_ONCE: Final = 4096
MESSAGE_BYTES: Final = 300
PLAIN_ARGUMENTS: Final = 6
ROW: Final = 2**32 - 1
FUNCTIONS = (
    "consume_batch_queue",
    "message_destroy",
    "message_errstr",
    "message_leader_epoch",
    "message_timestamp",
    "message_detach_headers",
    "headers_destroy",
    "header_get_all",
    "topic_name",
    "produce_batch",
    "produceva",
    "msg_partitioner_murmur2",
)


def bind(address_of: Callable[[str], int]) -> None:
    for index, name in enumerate(FUNCTIONS):
        rd.addresses[index] = address_of(name)


def delivery_callback() -> int:
    address: int = cython.cast(cython.size_t, rd.note_end)
    return address


@cython.no_gc_clear
@cython.cclass
class RunHeaders(LazyHeaders):
    """Owns a run's messages until it is freed, or until `let_go`.

    librdkafka parses a message's headers when they are detached from it.
    """

    _slots: bytearray  # an `rd.Held` for each record
    _count: i64
    __weakref__: Any

    def __init__(self, count: int) -> None:
        self._slots = bytearray(count * cython.sizeof(rd.Held))
        self._count = count

    def __dealloc__(self) -> None:
        for index in range(self._count):
            held = slot(self._slots, index)
            if held.message:
                rd.message_destroy(held.message)
            if held.headers:
                rd.headers_destroy(held.headers)

    def let_go(self) -> None:
        """Keeps just the headers. A message pins its whole fetch, and its client."""
        for index in range(self._count):
            detach(slot(self._slots, index))

    @cython.ccall
    def of(self, index: i64) -> Any:
        if not 0 <= index < self._count:
            raise IndexError(index)
        held = slot(self._slots, index)
        detach(held)
        return read_headers(held.headers) if held.headers else None


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def slot(slots: bytearray, index: i64) -> cython.pointer[rd.Held]:
    first = cython.cast(cython.pointer[rd.Held], PyByteArray_AS_STRING(slots))
    return cython.address(first[index])  # type: ignore[return-value]


@cython.cfunc
@cython.exceptval(check=False)
def detach(held: cython.pointer[rd.Held]) -> cython.void:  # type: ignore[return]
    if held.message:
        rd.message_detach_headers(held.message, cython.address(held.headers))
        rd.message_destroy(held.message)
        held.message = cython.NULL


def consume(
    queue: cython.size_t, count: i64, wait_ms: cython.int, keep: Callable[[RunHeaders, int], None]
) -> list[tuple[Any, ...]]:
    """For each run: topic, partition, records, size, offset, epoch, error code and its text.

    `keep` is given whatever holds on to messages, with about their memory.
    """
    messages = cython.declare(rd.MessageAt[4096])
    most: cython.size_t = max(1, min(count, MOST_AT_ONCE))
    with cython.nogil:
        got = rd.consume_batch_queue(cython.cast(cython.p_void, queue), wait_ms, messages, most)
    runs = []
    start: i64 = 0
    try:
        while start < got:
            first, end = messages[start], start + 1
            while end < got and is_one_run(first, messages[end]):
                end += 1
            runs.append(run_of(messages + start, end - start, keep))
            start = end
    finally:
        for index in range(got):
            if messages[index]:
                rd.message_destroy(messages[index])
    return runs


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_one_run(a: rd.MessageAt, b: rd.MessageAt) -> bint:
    return a.topic == b.topic and a.partition == b.partition and not (a.error or b.error)


@cython.cfunc
def run_of(messages: cython.pointer[rd.MessageAt], count: i64, keep: Any) -> Any:
    """Sets the messages that it takes over to NULL."""
    last = messages[count - 1]
    topic = rd.topic_name(last.topic).decode() if last.topic else ""
    if last.error:
        text = rd.message_errstr(last).decode(errors="replace")
        return topic, last.partition, Records(), 0, last.offset, -1, last.error, text
    values: i64 = 0
    keys: i64 = 0
    for index in range(count):
        values += messages[index].value_size
        keys += messages[index].key_size
    buffer = PyBytes_FromStringAndSize(cython.NULL, values + keys)
    data = PyBytes_AS_STRING(buffer)
    headers: RunHeaders = RunHeaders(count)
    keep(headers, values + keys + MESSAGE_BYTES * count)
    records: Records = Records.__new__(Records)
    records.begin(buffer, count, headers)
    span = records._spans.at
    at: i64 = 0
    is_stamped = cython.declare(cython.int)
    for index in range(count):
        message = messages[index]
        span[OFFSET], span[VALUE_START] = message.offset, at
        span[VALUE_SIZE] = copy(data + at, message.value, message.value_size)
        at += message.value_size
        span[KEY_START], span[KEY_SIZE] = at, copy(data + at, message.key, message.key_size)
        at += message.key_size
        timestamp = rd.message_timestamp(message, cython.address(is_stamped))
        span[TIMESTAMP_WORD] = timestamp if is_stamped else UNSTAMPED
        span += SPAN_WORDS  # type: ignore[arg-type]
        slot(headers._slots, index).message, messages[index] = message, cython.NULL
    return topic, last.partition, records, values, last.offset, rd.message_leader_epoch(last), 0, ""


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def copy(into: cython.p_char, data: cython.p_char, size: i64) -> i64:
    if data == cython.NULL:
        return NULL_SIZE
    memcpy(into, data, size)
    return size


@cython.cfunc
def read_headers(held: cython.p_void) -> Any:
    size = cython.declare(cython.size_t)
    name, data = cython.declare(cython.p_const_char), cython.declare(cython.p_const_char)
    headers: list[Any] = []
    while not rd.header_get_all(
        held, len(headers), cython.address(name), cython.address(data), cython.address(size)
    ):
        try:
            text = name.decode()
        except UnicodeDecodeError:
            text = UNREADABLE_NAME
        headers.append((text, None if data == cython.NULL else data[:size]))
    return headers


def produce_rows(topic: cython.size_t, rows: Rows, start: i64, partitions: i64) -> tuple[int, int]:
    """Gives how many rows have gone, and the error code of the next, or 0.

    After a full queue, librdkafka refuses the rest of a batch too, so the order is kept.
    """
    messages = cython.declare(rd.Message[4096])
    data, order = cython.cast(cython.p_char, rows._start), by_partition(rows, partitions)
    start = max(0, start)
    while start < order.size:
        partition = order.at[start] >> 32
        count: i64 = 1
        while (
            count < min(order.size - start, MOST_AT_ONCE)
            and order.at[start + count] >> 32 == partition
        ):
            count += 1
        memset(messages, 0, count * cython.sizeof(rd.Message))
        for index in range(count):
            row = order.at[start + index] & ROW
            at, key_size = rows.start_of(row), rows.word(row, ROW_KEY_SIZE)
            if key_size != NULL_SIZE:
                messages[index].key, messages[index].key_size = data + at, key_size
                at += key_size
            messages[index].value = data + at
            messages[index].value_size = rows.word(row, ROW_END) - at
        # With the GIL held, since `rows` owns the bytes. The call does not wait. One for several
        # partitions would add "unassigned" to the transaction, until the topic is known.
        rd.produce_batch(cython.cast(cython.p_void, topic), partition, rd.COPY, messages, count)
        for index in range(count):
            if messages[index].error:
                return start + index, messages[index].error
        start += count
    return start, 0


@cython.cfunc
def by_partition(rows: Rows, partitions: i64) -> Words:
    """Each row's partition in the upper half of a word, and its index in the lower, sorted.

    librdkafka goes through a partition's records several times. If they were queued together they
    lie together in memory, and a row costs a quarter less.
    """
    data = cython.cast(cython.p_char, rows._start)
    own, starts, order = Words(len(rows)), Words(max(1, partitions) + 1), Words(len(rows))
    for row in range(own.size):
        key, size = data + rows.start_of(row), max(0, rows.word(row, ROW_KEY_SIZE))
        own.at[row] = rd.murmur2(cython.NULL, key, size, starts.size - 1, cython.NULL, cython.NULL)
        starts.at[own.at[row] + 1] += 1
    for partition in range(1, starts.size):
        starts.at[partition] += starts.at[partition - 1]
    for row in range(own.size):
        order.at[starts.at[own.at[row]]] = own.at[row] << 32 | row
        starts.at[own.at[row]] += 1
    return order


def produce(
    client: cython.size_t,
    topic: cython.size_t,
    partition: cython.int,
    key: bytes | None,
    value: bytes | None,
    headers: list[tuple[bytes, bytes | None]],
    end_at: cython.size_t,
) -> int:
    """Gives librdkafka's error object, or 0. If `end_at` is not 0, the delivery is noted there."""
    room = bytearray((PLAIN_ARGUMENTS + len(headers)) * cython.sizeof(rd.Argument))
    given = cython.cast(cython.pointer[rd.Argument], PyByteArray_AS_STRING(room))
    given[0].kind, given[0].pointer = rd.AS_TOPIC, cython.cast(cython.p_void, topic)
    given[1].kind, given[1].partition = rd.AS_PARTITION, partition
    given[2].kind, given[2].flags = rd.AS_FLAGS, rd.COPY
    given[3].kind, given[3].pointer = rd.AS_OPAQUE, cython.cast(cython.p_void, end_at)
    given[4].kind, given[4].data, given[4].size = rd.AS_KEY, data_of(key), len(key or b"")
    given[5].kind, given[5].data, given[5].size = rd.AS_VALUE, data_of(value), len(value or b"")
    count: i64 = PLAIN_ARGUMENTS
    for name, data in headers:
        given[count].kind, given[count].header_name = rd.AS_HEADER, data_of(name)
        given[count].header_data, given[count].header_size = data_of(data), len(data or b"")
        count += 1
    error = rd.produceva(cython.cast(cython.p_void, client), given, count)
    address: int = cython.cast(cython.size_t, error)
    return address


@cython.cfunc
@cython.exceptval(check=False)
def data_of(data: bytes | None) -> cython.p_char:
    return cython.NULL if data is None else PyBytes_AS_STRING(data)

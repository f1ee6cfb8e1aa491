"""The loops over rows. Compiled only; librdkafka's objects come as addresses.

Keys and values are copied, so librdkafka never points into Python's memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import cython
from cython import longlong as i64
from cython.cimports.cpython.bytearray import PyByteArray_AS_STRING
from cython.cimports.cpython.bytes import PyBytes_AS_STRING
from cython.cimports.libc.string import memset
from cython.cimports.worker.kafka.client.native import rdkafka as rd

from worker.engine.records import NULL_SIZE
from worker.engine.rows.run import ROW_END, ROW_KEY_SIZE, Rows
from worker.words.array import Words

MOST_AT_ONCE: Final = 1024
PLAIN_ARGUMENTS: Final = 6
ROW: Final = 2**32 - 1
FUNCTIONS = ("produce_batch", "produceva", "msg_partitioner_murmur2")


def bind(address_of: Callable[[str], int]) -> None:
    for index, name in enumerate(FUNCTIONS):
        rd.addresses[index] = address_of(name)


def delivery_callback() -> int:
    address: int = cython.cast(cython.size_t, rd.note_end)
    return address


def produce_rows(topic: cython.size_t, rows: Rows, start: i64, partitions: i64) -> tuple[int, int]:
    """Gives how many rows have gone, and the error code of the next, or 0.

    After a full queue, librdkafka refuses the rest of a batch too, so the order is kept.
    """
    messages = cython.declare(rd.Message[1024])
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

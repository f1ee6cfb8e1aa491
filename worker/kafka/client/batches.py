"""How many records or rows to take at a step, and the loops that touch each one. Compiled."""

from collections.abc import Callable
from typing import Any

import cython

_BYTES = 2 << 20
# Small enough that a batch's records leave the open panes in the CPU's cache.
_MOST = 1000
_FIRST = 16


class Portion:
    """A count that keeps any one step from making a transaction large.

    It starts small, since the first ones may be huge, and then follows their size.
    """

    def __init__(self) -> None:
        self.count = _FIRST

    def saw(self, size: int) -> None:
        self.count = max(1, min(_MOST, 4 * self.count, _BYTES // max(size, 1)))


def split_runs(batch: list[Any], one_topic: bool) -> list[list[Any]]:
    """Cut a batch into runs: records of one partition, or a single error or end-of-partition."""
    runs: list[list[Any]] = []
    if not batch:
        return runs
    error_of, partition_of = type(batch[0]).error, type(batch[0]).partition
    several_topics: cython.bint = not one_topic
    start: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    partition: Any = None  # None: no record can join the current run
    topic: Any = None
    for index in range(len(batch)):
        record = batch[index]
        if error_of(record) is not None:
            partition = None
        elif partition_of(record) == partition and not (several_topics and record.topic() != topic):
            continue
        else:
            partition = record.partition()
            topic = record.topic()
        if index:
            runs.append(batch[start:index])
        start = index
    runs.append(batch[start:])
    return runs


def measure_rows(rows: list[tuple[str | None, bytes]]) -> tuple[int, int]:
    """Upper bounds on the bytes of all the rows and of the largest, keys included."""
    total: cython.Py_ssize_t = 0
    largest: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t
    for key, value in rows:
        size = len(value) if key is None else len(value) + 4 * len(key)
        total += size
        if size > largest:
            largest = size
    return total, largest


def produce_rows(
    produce: Callable[..., None],
    topic: str,
    rows: list[tuple[str | None, bytes]],
    make_room: Callable[[], None],
) -> None:
    """No delivery callbacks: a row that fails makes its transaction fail."""
    for key, value in rows:
        while True:
            try:
                produce(topic, value, key)
                break
            except BufferError:
                make_room()

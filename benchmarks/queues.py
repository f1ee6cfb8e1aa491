"""The queues alone: push one value, evict one and read the maximum, in a full window."""

import gc
import operator
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

import worker
from benchmarks.results import QueueTiming
from benchmarks.streams import SEED

WINDOWS = (10, 100, 1000, 10_000, 100_000, 1_000_000)
REPEATS = 3
RECOMPUTED_VALUES = 3_000_000  # in each pass


class Recomputation:
    """Folds the whole window for every answer."""

    def __init__(self, empty: Any, unit: Any, combine: Any, finalize: Any) -> None:
        self._empty, self._unit, self._combine, self._finalize = empty, unit, combine, finalize
        self._items: deque[Any] = deque()

    def push(self, value: Any) -> None:
        self._items.append(self._unit(value))

    def pop(self) -> None:
        self._items.popleft()

    def eval(self) -> Any:
        return self._finalize(reduce(self._combine, self._items, self._empty()))


def measure(scale: float) -> Iterator[QueueTiming]:
    queues = {"two-stack": worker.TwoStack, "DABA": worker.Daba, "recomputation": Recomputation}
    for window in WINDOWS[: None if scale >= 1 else -1]:
        for name, queue in queues.items():
            # Whole turns of the window, so that the two-stack queue's pours count in full.
            steps = RECOMPUTED_VALUES // window if queue is Recomputation else max(window, 100_000)
            generator = random.Random(SEED)
            values = [generator.random() for _ in range(window + min(steps, 1_000_000))]
            yield _time(name, queue, window, values)


def _time(name: str, queue: Callable[..., Any], window: int, values: list[float]) -> QueueTiming:
    means, steps = [], []
    gc.disable()
    try:
        for _ in range(REPEATS):
            means.append(_mean_step(_filled(queue, values[:window]), values, window))
            steps.append(_each_step(_filled(queue, values[:window]), values[window:]))
    finally:
        gc.enable()
    # A step does the same work in every repeat, so its least time is free of interruptions.
    worst = float(np.min(steps, axis=0).max())
    return QueueTiming(name, window, round(float(np.median(means)), 1), worst)


def _filled(queue: Callable[..., Any], values: list[float]) -> Any:
    filled = queue(lambda: -1.0, operator.pos, max, operator.pos)
    for value in values:
        filled.push(value)
    return filled


def _mean_step(queue: Any, values: list[float], window: int) -> float:
    push, pop, read, arriving = queue.push, queue.pop, queue.eval, values[window:]
    start = time.thread_time_ns()
    for value in arriving:
        push(value)
        pop()
        answer = read()
    elapsed = time.thread_time_ns() - start
    if answer != max(values[-window:]):
        raise AssertionError(f"{type(queue).__name__} gave {answer} as the maximum")
    return elapsed / len(arriving)


def _each_step(queue: Any, arriving: list[float]) -> Any:
    push, pop, read, clock = queue.push, queue.pop, queue.eval, time.perf_counter_ns
    times = np.empty(len(arriving), np.int64)
    for number, value in enumerate(arriving):
        start = clock()
        push(value)
        pop()
        read()
        times[number] = clock() - start
    return times

"""The engine alone, with no broker: hop on integers, in turns with hop on floats and a mean."""

import gc
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import encode
from benchmarks.check import check_rows
from benchmarks.results import Engine
from benchmarks.streams import PARTITIONS, Events
from benchmarks.systems.base import Job
from benchmarks.systems.twostack import pipeline_file
from benchmarks.workloads import FLOATS_AND_MEAN, HOP, SECOND, Workload
from tests.state.common import NOW, Log, records
from worker.engine.entry import Local
from worker.engine.plan.plan import Plan
from worker.pipeline.load import load_pipeline

TURN = 50_000  # events between checkpoints: about what a busy worker takes between commits
MEASURED_TURNS = 36
BATCH = 500


class Tasks:
    """One workload's partitions, as a worker would drive them."""

    def __init__(self, workload: Workload, count: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = pipeline_file(Job("engine", workload, "127.0.0.1:1", "in", Path(folder)))
            plan = Plan(load_pipeline(Path(file)))
        self._workload, self._events = workload, Events(workload.stream, count)
        self._tasks = [Local(plan, "in", partition, NOW) for partition in range(PARTITIONS)]
        self._log = Log()
        self._rows: list[tuple[str, bytes]] = []

    def take_turn(self, number: int) -> float:
        """The CPU-seconds of a turn, not counting the making of its records."""
        events, seconds = self._events, 0.0
        for task, members in zip(self._tasks, events.members, strict=True):
            first, end = np.searchsorted(members, [number * TURN, (number + 1) * TURN]).tolist()
            positions = members[first:end]
            keys = [events.stream.key_text(key).encode() for key in events.key[positions].tolist()]
            fetched = records(encode.values(events, positions, keys, b""), first)
            began = time.thread_time()
            for start in range(0, len(fetched), BATCH):
                task.feed(fetched[start : start + BATCH], NOW)
                while task.rows_due:
                    self._rows += task.rows(1000)
            self._log.commit(task)
            seconds += time.thread_time() - began
        return seconds

    def check(self) -> int:
        for task in self._tasks:
            task.tick(NOW + task.plan.pipeline.time.patience)
            while task.rows_due:
                self._rows += task.rows(1000)
        due_by = int(self._events.ts[-1]) - self._workload.grace - SECOND
        rows = ((key.encode(), row) for key, row in self._rows)
        return check_rows(self._workload, self._events, rows, due_by)


def measure(scale: float) -> Engine:
    filling, measured = int(HOP.fill_events / TURN) + 1, max(1, round(MEASURED_TURNS * scale))
    pair = [Tasks(workload, (filling + measured) * TURN) for workload in (HOP, FLOATS_AND_MEAN)]
    gc.disable()  # or one of the two would pay for collecting what both keep
    try:
        turns = [[tasks.take_turn(n) for tasks in pair] for n in range(filling + measured)]
    finally:
        gc.enable()
    integers, floats = (measured * TURN / np.sum(turns[filling:], axis=0)).round(1).tolist()
    return Engine(integers, floats, sum(tasks.check() for tasks in pair))

"""Runs pipelines side by side, a thread each, and stops them all when one can't go on."""

import functools
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence

from worker.base.errors import ConfigError, TwostackError
from worker.kafka.run.answering import Desk
from worker.kafka.run.runner import Runner
from worker.memory.limit import Memory
from worker.monitoring.metrics import Metrics
from worker.pipeline.model import Pipeline
from worker.replaying.tables import versions_note

_WATCH_SECONDS = 0.2
LEAVE_SECONDS = 20  # within Kubernetes' default grace period


def run_pipelines(
    pipelines: Sequence[Pipeline],
    metrics: Metrics,
    stop: threading.Event,
    memory: Memory,
    desks: dict[str, Desk | None] | None = None,
    address: str | None = None,
) -> None:
    """Work until `stop` is set. A failure sets it too, and is raised once all have stopped.

    `desks` gets each pipeline's, for the server at `address`.
    """
    for name, count in Counter(pipeline.name for pipeline in pipelines).items():
        if count > 1:
            raise ConfigError(f"{count} pipelines are named {name}. Give each a name of its own.")
    metrics.memory_limit = memory.limit if memory.limit < sys.maxsize else None
    failures: list[Exception] = []

    def fail(runner: Runner, error: Exception) -> None:
        name = runner.pipeline.name
        if isinstance(error, TwostackError) and not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        failures.append(error)
        stop.set()

    runners = [
        Runner(each, metrics.pipeline(each), stop, memory, address=address) for each in pipelines
    ]
    if desks is not None:
        desks |= {each.pipeline.name: each.desk for each in runners}
    threads = [
        threading.Thread(target=each.run, args=(functools.partial(fail, each),), daemon=True)
        for each in runners
    ]
    for thread in threads:
        thread.start()
    while not stop.wait(_WATCH_SECONDS):
        if memory.is_exhausted():
            largest = max(runners, key=lambda runner: runner.keys)
            tables = {name: n for each in runners for name, n in each.table_sizes.items()}
            fail(largest, _out_of_memory(largest.keys, tables, memory))
    deadline = time.monotonic() + LEAVE_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if failures:
        raise failures[0]


def _out_of_memory(keys: int, tables: dict[str, tuple[int, int]], memory: Memory) -> TwostackError:
    held = "".join(
        f" The table {name} has {count:,} entries.{versions_note(older)}"
        for name, (count, older) in tables.items()
    )
    why = "A key on disk still takes about 64 bytes, and one over a 64th of the limit can't move"
    return TwostackError(
        f"Stopped at the memory limit of {memory.limit >> 20:,} MiB, with {keys:,} keys in this "
        f"pipeline. {why if memory.shelf else 'There is no usable --state-dir'}. "
        "Nothing is lost. Raise --max-memory, start more workers, or keep fewer keys or shorter "
        f"windows.{held}{' Every worker holds all of a table.' if held else ''}"
    )

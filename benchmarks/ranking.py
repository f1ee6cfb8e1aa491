"""What the engine allocates while it ranks one end's rows under `sink.top`."""

import json
import tracemalloc

import numpy as np

from benchmarks.check import WrongRows
from benchmarks.results import Ranking
from benchmarks.streams import SEED
from tests.state.common import NOW, records
from worker.engine.entry import Local
from worker.engine.plan.plan import Plan
from worker.pipeline.load import parse_pipeline

BATCH, FIRST = 10_000, 10
PIPELINE = {
    "name": "ranking",
    "source": {"topic": "in"},
    "key": "page",
    "time": {"field": "ts", "unit": "ms", "grace": "0s"},
    "windows": {"w": {"size": "1s"}},
    "aggregates": {"high": {"op": "max", "field": "ms"}},
    "sink": {"topic": "out", "top": {"n": FIRST, "by": "high"}},
}


def measure(scale: float) -> Ranking:
    values = np.random.default_rng(SEED).permutation(int(1_000_000 * scale)).tolist()
    task = Local(Plan(parse_pipeline(PIPELINE)), "in", 0, NOW)
    for first in range(0, len(values), BATCH):
        batch = enumerate(values[first : first + BATCH], first)
        task.feed(records((b'{"ts":0,"page":%d,"ms":%d}' % each for each in batch), first), NOW)
        task.checkpoint()
    rows = []
    tracemalloc.start()
    task.finish()
    while task.rows_due:
        rows += task.rows(1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if [json.loads(row)["high"] for _, row in rows] != sorted(values, reverse=True)[:FIRST]:
        raise WrongRows(f"not the first {FIRST}: {rows[:FIRST]}")
    return Ranking(len(values), peak)

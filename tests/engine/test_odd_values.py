"""Values at the edges of what a word holds give the rows that recomputation does."""

import math
import random

import pytest

from tests.engine.harness import local
from tests.support.oracle import Event, assert_rows, recompute
from tests.support.seeds import seeds

INTEGERS = [sign * 2**bits + step for sign in (1, -1) for bits in (61, 62, 63) for step in (-1, 0)]
FLOATS = [
    sign * size
    for sign in (1, -1)
    for edge in (2.0**-127, 2.0**129, 2.0**-895, 2.0**897, 5e-324)
    for size in (edge, math.nextafter(edge, 0))
]
TEXTS = ["", "\0", "a\0", "\x7f" * 8, "12345678", "123456789", "é", "😀" * 9]
TEXTS += ["x" * 400, "x" * 401]
NUMERIC = {op: {"op": op, "field": "v"} for op in ("count", "sum", "min", "max", "first", "last")}
TEXTUAL = {
    "last": {"op": "last", "field": "v"},
    "top": {"op": "top_k", "field": "v", "k": 20},
    "exact": {"op": "distinct", "field": "v", "exact": True},
}
CASES = {
    "integers": (INTEGERS, NUMERIC),
    "floats": ([*FLOATS, 0.0, 1.5], {op: each for op, each in NUMERIC.items() if op != "sum"}),
    "texts": (TEXTS, TEXTUAL),
}


@pytest.mark.parametrize("every", ["1s", "event"])
@pytest.mark.parametrize("case", CASES)
def test_they_come_back_as_they_were(case, every):
    values, aggregates = CASES[case]
    pipeline = {
        "name": "odd",
        "source": {"topic": "in", "partitioned_by_key": True},
        "key": "k",
        "time": {"field": "ts", "unit": "ms", "grace": "2s"},
        "windows": {"w": {"size": "20s", "every": every}, "short": {"size": "1s", "every": every}},
        "aggregates": aggregates,
        "sink": {"topic": "out"},
    }
    for seed in seeds(2):
        rng, now, runner = random.Random(seed), 1_767_225_600_000, local(pipeline)
        for _ in range(200):
            now += rng.choice((0, 100, 700, 2500))
            time = now - rng.choice((0, 0, rng.randrange(18_000)))
            event = {
                "ts": time,
                "k": rng.choice(("a", "a", "a", *TEXTS[5:7])),
                "v": rng.choice(values),
            }
            runner.feed([Event(event)], now)
            runner.fidget(rng, restarts=0.03)
        runner.task.finish()
        runner.drain()
        assert len(runner.rows) > 100
        assert_rows(runner.rows, recompute(pipeline, runner.history))

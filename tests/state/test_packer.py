"""Events are packed without an object for each value, and must come out as msgspec packs them."""

import msgspec
import pytest

from tests.state.common import NOW, records
from tests.state.test_log import START, plan
from worker.engine.entry import Local

EDGES = [sign * 2**power + by for power in range(62) for by in (-1, 0, 1) for sign in (1, -1)]
TEXTS = ["x" * length for length in (0, 8, 9, 31, 32, 255, 256, 400)]


@pytest.mark.parametrize(
    "values",
    [
        EDGES,
        TEXTS,
        [0.1, -2.5, 1e300, 1e-300, None, 7],
        [1, "é", "x" * 401, 2**63, True],
        *([1] * count for count in (15, 16, 2**16 - 1, 2**16)),
    ],
    ids=lambda values: str(len(values)),
)
def test_a_batch_of_events_is_packed_as_its_values_would_be(values):
    made = plan({"size": "10s", "every": "event"}, {"v": {"op": "last", "field": "v"}})
    task = Local(made, "in", 0, NOW)
    task.feed(records([{"k": "a", "ts": START, "v": value} for value in values], 0), NOW)
    (section,) = task.windowing.stored[0].take_journal().sections
    others = len(values) - 1
    plain = [[START] + [0] * others, [0] + [1] * others, []]
    assert section.data == msgspec.msgpack.encode([["a"] * len(values), plain, [values]])

"""Windows of integers have a track of their own, which must give what the general one does."""

import random

import pytest

import worker
from tests.support.seeds import seeds

PLAIN = {
    "n": {"op": "count"},
    "total": {"op": "sum", "field": "v"},
    "low": {"op": "min", "field": "v", "over": "7s"},
    "high": {"op": "max", "field": "v", "where": "v % 3 == 0"},
}
GENERAL = PLAIN | {"forces_sliders": {"op": "first", "field": "v"}}
INTRUDERS = (0, 0.5, 2**61, -(2**61), 2**62, -(2**63), 2**63 - 1, 2**70)


def rows(aggregates, every, events):
    pipeline = {
        "name": "integers",
        "source": {"topic": "in"},
        "key": [],
        "time": {"field": "ts", "unit": "ms", "grace": "2s"},
        "windows": {"w": {"size": "20s", "every": every}},
        "aggregates": aggregates,
        "sink": {"topic": "out"},
    }
    return [repr([row[name] for name in PLAIN]) for row in worker.replay(pipeline, events).rows]


@pytest.mark.parametrize("every", ["1s", "event"])
@pytest.mark.parametrize("intruder", INTRUDERS)
def test_integers_give_the_same_rows_on_either_track(every, intruder):
    for seed in seeds(4):
        rng, now, events = random.Random(seed), 1_767_225_600_000, []
        for index in range(300):
            now += rng.choice((0, 100, 700, 2500))
            value = rng.choice((None, rng.randint(-999, 999), rng.randint(-9, 9)))
            if index > 150 and rng.random() < 0.2:
                value = intruder
            events.append({"ts": now - rng.choice((0, 0, rng.randrange(18_000))), "v": value})
        found = rows(PLAIN, every, events)
        assert len(found) > 100
        assert found == rows(GENERAL, every, events)

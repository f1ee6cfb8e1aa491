"""The scanner of times, on which `millis` and events rely, against the reader of objects."""

import math
from dataclasses import replace
from datetime import datetime
from random import Random

import pytest

from tests.events.samples import mutated
from tests.events.test_timestamps import spellings
from tests.pipeline.samples import loaded
from tests.support.oracle.values import packaged_zone
from tests.support.seeds import seeds
from worker.base.errors import Rejected
from worker.events.shaping.shape import new_scope
from worker.events.time_reader import TimeReader
from worker.expressions import Expression
from worker.expressions.binding import Binder, by_position
from worker.expressions.terms import Cell
from worker.expressions.time_calls import Millis
from worker.pipeline.model import Time

PIECES = [b"", *(bytes([each]) for each in b"0123699:-+. TZtz,"), "é".encode()]
EDGES = [10**power + step for power in (11, 14, 17) for step in (-1, 0)]
EDGES += [0, -1, 2**53, 2**62 - 1, 2**62, 2**63, -0.0, 1e-300, 1e11, math.nan, math.inf, True]
DATES = ["2000-02-29", "2024-02-29", "2026-02-29", "2026-04-31", "2026-12-31", "2026-12-32"]
EDGES += [f"{date}T{clock}" for date in DATES for clock in ("23:59:59", "23:59:60", "24:00:00")]


def scope_for(time):
    return new_scope(replace(loaded(), time=time), {})


def expected(reader, value, previous):
    try:
        return reader.read(value, previous)
    except Rejected:
        return None


@pytest.mark.parametrize("unit", ["auto", "s", "ms", "us", "ns"])
@pytest.mark.parametrize("seed", seeds(1))
def test_any_value_is_read_as_the_reader_reads_it(seed, unit):
    random = Random(seed)
    time = Time("ts", unit, random.choice(["UTC", "Asia/Kathmandu", "America/New_York"]))
    scope, reader, values = scope_for(time), TimeReader(time), [*EDGES, *map(str, EDGES)]
    term = Millis(scope, Cell(0))
    number = Binder(scope, "x", by_position({"a": 0})).bind(Expression("number(a)").tree)
    for _ in range(400):
        whole = spellings(random, random.randrange(9 * 10**17, 42 * 10**17))
        texts = [str(each).encode() for each in (whole[0], whole[0], whole[0], *whole)]
        values += whole + [mutated(random, each, PIECES).decode("latin-1") for each in texts]
        values += [math.nextafter(random.randrange(10**12, 4 * 10**12) / 1000, 0), whole[4] + 0.5]
    for value in values:
        assert term.evaluate([value]) == expected(reader, value, scope.previous), value
        assert repr(number.evaluate([value])) == repr(scope.number(value)), value


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Nuuk", "Pacific/Apia", "Pacific/Niue"])
def test_local_times_through_a_year(zone):
    time = Time("ts", zone=zone)
    scope, reader = scope_for(time), TimeReader(time)
    term, rules = Millis(scope, Cell(0)), packaged_zone(zone)
    for second in range(1_300_000_000, 1_332_000_000, 3500):
        text, scope.previous = f"{datetime.fromtimestamp(second, rules):%F %T}", second * 1000
        assert term.evaluate([text]) == reader.read(text, scope.previous) == second * 1000


@pytest.mark.parametrize(
    "value",
    [
        *(1772618400, 1772618400.0, "1772618400000", 1772618400 * 10**6, "1772618400000000000"),
        *("2026-03-04T10:00:00Z", "2026-03-04 11:00:00.000000+01:00", "2026-03-04T05:00:00"),
    ],
)
def test_ordinary_times_never_reach_the_reader(value):
    scope = scope_for(Time("ts", zone="America/New_York"))
    term, scope.read_time = Millis(scope, Cell(0)), None
    assert term.evaluate([value]) == 1772618400000

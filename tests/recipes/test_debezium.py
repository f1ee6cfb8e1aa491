"""revenue-by-region.yaml, on records in the shapes that Debezium writes."""

import itertools
import json
import random
from decimal import Decimal

import pytest

from tests.recipes.orders import (
    HOUR,
    REGIONS,
    Connector,
    Order,
    Orders,
    T,
    by_hour_and_region,
    expected_rows,
)
from tests.recipes.test_recipes import RECIPES
from worker import replay

MODES = ("precise", "string", "double")
CONNECTORS = [Connector(*each) for each in itertools.product(MODES, (True, False), (2, None))]
FIRST = Order(1, 7, Decimal("19.99"))


def run(events):
    return replay(RECIPES / "revenue-by-region.yaml", events)


def as_events(connector, statements, hour):
    """As a file has them, with the headers in a field."""
    for number, statement in enumerate(statements):
        time = T + hour * HOUR + 1000 * number
        for old, new in statement.changes:
            for value, headers in connector.records(old, new, 1000 * hour + number, time):
                yield value and value | {"$headers": headers}


@pytest.mark.parametrize("connector", [*CONNECTORS, Connector(scale=4)], ids=str)
def test_rows_are_what_the_tables_sums_changed_by(connector):
    orders, expected = Orders(random.Random(1)), {}
    events = [connector.value("r", None, order) for _, order in orders.copy(20).changes]
    for hour in range(3):
        before, statements = orders.cents(REGIONS), orders.an_hour()
        expected |= expected_rows(hour, statements, before, orders.cents(REGIONS), REGIONS)
        own = list(as_events(connector, statements, hour))
        events += own[:30] + own  # Connect crashes, and starts again from its last offset
    result = run(events)
    assert by_hour_and_region(result.rows) == expected
    assert not result.dead_letters
    assert not result.warnings


@pytest.mark.parametrize("connector", CONNECTORS, ids=str)
@pytest.mark.parametrize(
    ("op", "before", "after"),
    [
        ("u", None, FIRST._replace(total=Decimal(25))),
        ("d", Order(1, None, None), None),
        ("d", Order(1, 0, Decimal(0)), None),  # of columns that are NOT NULL
    ],
    ids=["update", "delete", "delete with zeros"],
)
def test_a_change_without_its_old_row_is_refused(connector, op, before, after):
    result = run([connector.value("c", None, FIRST), connector.value(op, before, after, lsn=16)])
    assert by_hour_and_region(result.rows) == {(T, "south"): (1, 0, 1999)}
    (letter,) = result.dead_letters
    assert "ALTER TABLE public.orders REPLICA IDENTITY FULL" in letter["detail"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (Connector().value("t", None, None), "TRUNCATE"),
        ({"id": 1, "shop_id": 7, "total": "B88="}, "ExtractNewRecordState"),
    ],
)
def test_what_is_no_change_of_a_row_is_refused(value, cause):
    result = run([value])
    (letter,) = result.dead_letters
    assert cause in letter["detail"]
    assert not result.rows


def test_inserts_alone_draw_no_warning_after_a_long_snapshot():
    connector = Connector(schemas=False)
    changes = [("r" if id < 1100 else "c", None, FIRST._replace(id=id)) for id in range(2200)]
    result = run([connector.value(*change) for change in changes])
    assert by_hour_and_region(result.rows) == {(T, "south"): (1100, 0, 1100 * 1999)}
    assert not result.warnings


def test_a_snapshot_beside_a_backlog_makes_no_change_late():
    connector = Connector()
    snapshot = connector.value("r", None, FIRST._replace(id=2), time=T + 5 * HOUR)
    result = run([snapshot, connector.value("c", None, FIRST)])
    assert by_hour_and_region(result.rows) == {(T, "south"): (1, 0, 1999)}


def test_an_order_may_lack_its_shop_or_its_total():
    orders = [None, Order(1, 7, None), Order(1, None, Decimal(5)), Order(1, 8, Decimal(5))]
    changes = enumerate(itertools.pairwise(orders))
    result = run([x for lsn, pair in changes for x, _ in Connector().records(*pair, lsn, T)])
    nets = {row["region"]: row["net_cents"] for row in result.rows}
    assert (nets, result.dead_letters) == ({"south": 0, "unknown": 0, "north": 500}, [])


@pytest.mark.parametrize(
    ("connector", "total"),
    [
        (Connector(), "-26467.32"),
        (Connector(schemas=False, scale=None), "-26467.32"),
        (Connector("string", scale=None), "1500"),
        (Connector("string", schemas=False, scale=None), "1500"),
    ],
    ids=str,
)
def test_a_total_that_is_both_a_number_and_base64(connector, total):
    value = connector.value("c", None, Order(1, 7, Decimal(total)))
    assert '"1500"' in json.dumps(value)
    assert [row["net_cents"] for row in run([value]).rows] == [100 * Decimal(total)]

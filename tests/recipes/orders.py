"""A table of orders that changes at random, and the records that Debezium makes of that.

with_debezium.py runs the same statements on PostgreSQL, and checks these records against real ones.
"""

import json
from base64 import b64encode
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

T = 1_772_618_400_000  # 2026-03-04T10:00:00Z
HOUR = 3_600_000
SHOPS = (7, 8, 9, 12, 13)
REGIONS = {7: "south", 8: "north", 9: "south"}  # as in shops.csv


class Order(NamedTuple):
    id: int
    shop_id: int | None
    total: Decimal | None


class Statement(NamedTuple):
    """Its changes are pairs of an old and a new row, and share one place in the log."""

    sql: str
    changes: list


class Orders:
    def __init__(self, rng):
        self.rows, self._rng, self._last_id = {}, rng, 0

    def copy(self, count):
        orders = [self._new() for _ in range(count)]
        lines = "".join("\t".join(map(str, order)) + "\n" for order in orders)
        sql = f"COPY orders FROM stdin;\n{lines}\\.\n"
        return self._apply(Statement(sql, [(None, order) for order in orders]))

    def change(self):
        old, new = self._rng.choice(list(self.rows.values())), self._new()
        columns = self._rng.choice([["total"], ["shop_id"], ["shop_id", "total"], ["id"], []])
        if columns:
            values = {name: getattr(new, name) for name in columns}
            assigned = ", ".join(f"{name} = {value}" for name, value in values.items())
            sql, change = f"UPDATE orders SET {assigned}", (old, old._replace(**values))
            return self._apply(Statement(f"{sql} WHERE id = {old.id};", [change]))
        if self._rng.random() < 0.5:
            return self._apply(Statement(f"DELETE FROM orders WHERE id = {old.id};", [(old, None)]))
        sql = "INSERT INTO orders VALUES ({}, {}, {});".format(*new)
        return self._apply(Statement(sql, [(None, new)]))

    def an_hour(self):
        return [*(self.change() for _ in range(60)), self.copy(5)]

    def cents(self, regions):
        totals = Counter()
        for order in self.rows.values():
            totals[regions.get(order.shop_id, "unknown")] += int(100 * order.total)
        return totals

    def _new(self):
        self._last_id += 1
        cents = self._rng.choice([self._rng.randrange(-5000, 9_000_000)] * 8 + [0, 150_000])
        return Order(self._last_id, self._rng.choice(SHOPS), Decimal(cents).scaleb(-2))

    def _apply(self, statement):
        for old, new in statement.changes:
            if old:
                del self.rows[old.id]
            if new:
                self.rows[new.id] = new
        return statement


def expected_rows(hour, statements, cents_before, cents_after, regions):
    """The net is what the table's sums differ by, and owes nothing to the single changes."""
    changes = [change for statement in statements for change in statement.changes]

    def count(orders):
        return Counter(regions.get(order.shop_id, "unknown") for order in orders if order)

    placed = count(new for old, new in changes if not old)
    cancelled = count(old for old, new in changes if not new)
    return {
        (T + hour * HOUR, x): (placed[x], cancelled[x], cents_after[x] - cents_before[x])
        for x in count(order for change in changes for order in change)
    }


def by_hour_and_region(rows):
    found = {
        (row["window_start"], row["region"]): (row["placed"], row["cancelled"], row["net_cents"])
        for row in rows
    }
    assert len(found) == len(rows)
    return found


class Connector(NamedTuple):
    """`mode` is decimal.handling.mode. `scale` is the column's, and None for a plain NUMERIC."""

    mode: str = "precise"
    schemas: bool = True
    scale: int | None = 2

    def records(self, old, new, lsn, time):
        """The values and headers for one change."""
        if old and new and old.id != new.id:
            parts = [("d", old, None, "newkey", new), ("c", None, new, "oldkey", old)]
        else:
            parts = [("u" if old and new else "d" if old else "c", old, new, None, None)]
        for op, before, after, header, other in parts:
            headers = {f"__debezium.{header}": json.dumps({"id": other.id})} if header else {}
            yield self.value(op, before, after, lsn, time), headers
            if op == "d":
                yield None, headers

    def value(self, op, before, after, lsn=8, time=T):
        source = {"ts_ms": time, "schema": "public", "table": "orders", "lsn": lsn}
        change = {"before": self._row(before), "after": self._row(after), "source": source}
        change |= {"op": op, "ts_ms": time + 40}
        if not self.schemas:
            return change
        total = {"field": "total"}
        if self.mode == "precise" and self.scale is not None:
            total["parameters"] = {"scale": str(self.scale)}
        columns = [{"field": "id"}, {"field": "shop_id"}, total]
        rows = [{"field": side, "fields": columns} for side in ("before", "after")]
        return {"schema": {"fields": rows}, "payload": change}

    def _row(self, order):
        if order is None:
            return None
        return order._asdict() | {
            "total": None if order.total is None else self._total(order.total)
        }

    def _total(self, total):
        scale = -total.as_tuple().exponent if self.scale is None else self.scale
        if self.mode != "precise":
            return float(total) if self.mode == "double" else f"{total:.{scale}f}"
        unscaled = int(total.scaleb(scale))
        size = max(unscaled, ~unscaled).bit_length() // 8 + 1
        text = b64encode(unscaled.to_bytes(size, signed=True)).decode()
        return {"scale": scale, "value": text} if self.scale is None else text

"""The transform of revenue-by-region.yaml: Debezium's changes to a PostgreSQL table, as entries.

A change takes the old row out of the order book and puts the new one in. Those are two events,
since the rows may be of different regions. An exception makes the change a dead letter.
"""

from base64 import b64decode
from typing import Any

Json = dict[str, Any]

# For each op, the rows that it moves, and whether in or out. A snapshot's row is no change.
SIGNS = {"c": {"after": 1}, "u": {"before": -1, "after": 1}, "d": {"before": -1}, "r": {}}


# A worker's log shows an exception's class, and leaves its text to the dead letter.
class NeedsReplicaIdentityFullError(Exception):
    pass


class TruncatedTableError(Exception):
    pass


class NoEnvelopeError(Exception):
    pass


def entries(value: Json) -> list[Json]:
    change = value.get("payload", value)  # with or without Connect's schema around it
    op = change.get("op")
    if op == "t":
        raise TruncatedTableError("TRUNCATE does not say which orders it removed. Use DELETE")
    if op not in SIGNS:
        raise NoEnvelopeError("not a change from Debezium. Remove any ExtractNewRecordState")
    scale, found = scale_in(value.get("schema")), []
    for side, sign in SIGNS[op].items():
        order = change[side] and read_order(change[side], scale)
        if side == "before" and is_unknown(order):
            table = "{schema}.{table}".format_map(change["source"])
            raise NeedsReplicaIdentityFullError(
                f"the old row is missing. Run: ALTER TABLE {table} REPLICA IDENTITY FULL"
            )
        lsn, time = change["source"]["lsn"], change["source"]["ts_ms"]
        found.append({"op": op, "sign": sign, "lsn": lsn, "committed": time, **order})
    return found


def is_unknown(order: Json | None) -> bool:
    """Where PostgreSQL sends only the old row's key, Debezium fills in nulls or zeros."""
    if order is None:
        return True
    is_free = order["total"] in (None, "AA==") or not str(order["total"]).strip("0.")
    return is_free and not order["shop_id"]


def read_order(row: Json, scale: int | None) -> Json:
    """Decodes a total whose scale the record gives. The pipeline's `decimal` reads any other."""
    total = row["total"]
    if isinstance(total, dict):  # from a NUMERIC column with no scale of its own
        total, scale = total["value"], total["scale"]
    if isinstance(total, str) and scale is not None:
        total = int.from_bytes(b64decode(total), signed=True) / 10**scale
    return {"id": row["id"], "shop_id": row["shop_id"], "total": total}


def scale_in(schema: Json | None) -> int | None:
    """Of the total, if the schema says that it is in base64."""
    for name in ("after", "total"):
        fields = schema.get("fields", []) if schema else []
        schema = next((each for each in fields if each["field"] == name), None)
    scale = schema.get("parameters", {}).get("scale") if schema else None
    return None if scale is None else int(scale)

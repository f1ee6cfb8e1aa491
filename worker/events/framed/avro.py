"""Avro, read by fastavro with the schema that each record was written with."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any

import fastavro
from fastavro import _read_py

from worker.errors import Rejected
from worker.events.decoder import too_deep
from worker.events.framed.registry import Definition
from worker.events.framed.values import Instant, decimal_number, misfit, plain
from worker.events.paths import pick

_EPOCH = datetime(1970, 1, 1)
_PER_MILLISECOND = {"millis": 1, "micros": 10**3, "nanos": 10**6}
_OWN = "twostack-"


def _local_text(ms: int) -> str | int:
    """A time with no zone stays text, so that `time.zone` applies to it."""
    try:
        return (_EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds")
    except OverflowError:
        return Instant(ms)


def _date(days: int, *_: Any) -> str | int:
    text = _local_text(days * 86_400_000)
    return text[:10] if isinstance(text, str) else text


def _timestamp(make: Callable[[int], Any], per_millisecond: int) -> Callable[..., Any]:
    return lambda ticks, *_: make(ticks // per_millisecond)


def _decimal(data: bytes, schema: Any, *_: Any) -> Any:
    return decimal_number(data, schema.get("scale", 0))


# fastavro's own readers build datetimes and Decimals, which is slow, and raise for a value out of
# range even in a field that nobody reads. Ours go by other names, and leave those in place.
_READERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("int", "date"): _date,
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    **{
        ("long", f"{kind}-{unit}"): _timestamp(make, ticks)
        for kind, make in (("timestamp", Instant), ("local-timestamp", _local_text))
        for unit, ticks in _PER_MILLISECOND.items()
    },
}
fastavro.read.LOGICAL_READERS.update(
    {f"{kind}-{_OWN}{logical}": read for (kind, logical), read in _READERS.items()}
)


class _Preparation:
    """Rewrites a parsed schema in place, so that no bytes can hang or crash the reader."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._open: set[str] = set()
        self._is_empty: dict[str, bool] = {}
        self.is_recursive = False

    def visit(self, schema: Any) -> bool:
        """Returns whether a value of this type takes no bytes."""
        if isinstance(schema, list):
            for branch in schema:
                self.visit(branch)
            return False
        if isinstance(schema, str):
            if schema in self._open:
                self.is_recursive = True
            elif schema in self._named and schema not in self._is_empty:
                self._is_empty[schema] = self.visit(self._named[schema])
            return self._is_empty.get(schema, schema == "null")
        kind, logical = schema["type"], schema.pop("logicalType", "")
        if (kind, logical.removeprefix(_OWN)) in _READERS:
            schema["logicalType"] = _OWN + logical.removeprefix(_OWN)
        if kind in ("record", "error"):
            self._open.add(schema["name"])
            empty = [self.visit(field["type"]) for field in schema["fields"]]
            self._open.discard(schema["name"])
            return all(empty)
        if kind == "array" and self.visit(schema["items"]):
            # Ten bytes could ask for 2**62 such items. This refuses any but the empty array.
            schema["items"] = []
        elif kind == "map":
            self.visit(schema["values"])
        return bool(kind == "null" or (kind == "fixed" and schema["size"] == 0))


class Schema:
    def __init__(self, definition: Definition, fields: Sequence[str]) -> None:
        named: dict[str, Any] = {}
        for text in definition.references.values():
            fastavro.parse_schema(json.loads(text), named)
        self._schema = fastavro.parse_schema(json.loads(definition.text), named)
        preparation = _Preparation(named)
        for schema in (self._schema, *named):
            preparation.visit(schema)
        if not isinstance(self._schema, dict) or self._schema["type"] != "record":
            # Only a record carries the names that it refers to. One field adds no bytes.
            fields_of_one = [{"name": "value", "type": self._schema}]
            self._schema = {"type": "record", "name": "_", "fields": fields_of_one}
            self._schema |= {"__fastavro_parsed": True, "__named_schemas": named}
            self._is_wrapped = True
        else:
            self._is_wrapped = False
        # The compiled reader would overflow the C stack on a deep enough record.
        self._is_recursive = preparation.is_recursive
        self._read: Any = (_read_py if self._is_recursive else fastavro).schemaless_reader
        self._fields = fields
        self._is_flat = "." not in "".join(fields)

    def whole(self, record: bytes, start: int) -> Any:
        stream = BytesIO(record)
        stream.seek(start)
        try:
            datum = self._read(stream, self._schema)
        except RecursionError:
            raise too_deep() from None
        except EOFError:
            raise misfit("Avro", "it ends too soon") from None
        except (ValueError, LookupError, ArithmeticError, TypeError, MemoryError):
            raise misfit("Avro", "a value is damaged") from None
        if stream.tell() != len(record):
            raise misfit("Avro", "bytes are left over")
        if self._is_wrapped:
            datum = datum["value"]
        if self._is_recursive:
            plain(datum)  # checks the depth
        return datum

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        datum = self.whole(record, start)
        if type(datum) is not dict:
            raise Rejected("undecodable", "the Avro value is not a record or a map")
        if self._is_flat:
            return tuple(map(datum.get, self._fields))
        return tuple([pick(datum, path) for path in self._fields])

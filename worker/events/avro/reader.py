"""Avro, read by fastavro with the schema that each record was written with."""

import struct
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
from fastavro import _read_py

from worker.base.errors import Rejected
from worker.base.values import pick
from worker.events.as_json import Instant, decimal_number, misfit, plain
from worker.events.avro.plan import PER_MILLISECOND, AvroPlanner
from worker.events.avro.schema import OWN, WriterSchema
from worker.events.decoder import not_an_object
from worker.events.limits import too_deep
from worker.events.paths import cut_down, wanted_for
from worker.events.registry.client import RegisteredSchema
from worker.events.scanning.steps import PlanStep
from worker.pipeline.model import Time

_EPOCH = datetime(1970, 1, 1)
_DAMAGE = (EOFError, ValueError, LookupError, ArithmeticError, TypeError, MemoryError)
# What the bytes of a big-decimal hold.
_BIG_DECIMAL = fastavro.parse_schema(
    {
        "type": "record",
        "name": "BigDecimal",
        "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}],
    }
)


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
    return decimal_number(data, schema["scale"])


# These three leave bytes that don't fit as they are, since they also read fields that nobody wants.
def _big_decimal(data: bytes, *_: Any) -> Any:
    stream = BytesIO(data)
    try:
        parts: Any = fastavro.schemaless_reader(stream, _BIG_DECIMAL)
    except _DAMAGE:
        return data
    is_whole = parts["unscaled"] and stream.tell() == len(data)
    return decimal_number(parts["unscaled"], parts["scale"]) if is_whole else data


def _uuid(data: bytes, *_: Any) -> str | bytes:
    return str(UUID(bytes=data)) if len(data) == 16 else data


def _duration(data: bytes, *_: Any) -> Any:
    if len(data) != 12:
        return data
    return dict(zip(("months", "days", "milliseconds"), struct.unpack("<3I", data), strict=True))


# fastavro's own readers build datetimes and Decimals, which is slow, and raise for a value out of
# range even in a field that nobody reads. Ours go by other names, and leave those in place.
_READERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("int", "date"): _date,
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("bytes", "big-decimal"): _big_decimal,
    ("fixed", "uuid"): _uuid,
    ("fixed", "duration"): _duration,
    **{
        ("long", f"{kind}-{unit}"): _timestamp(make, ticks)
        for kind, make in (("timestamp", Instant), ("local-timestamp", _local_text))
        for unit, ticks in PER_MILLISECOND.items()
    },
}
fastavro.read.LOGICAL_READERS.update(
    {f"{kind}-{OWN}{logical}": read for (kind, logical), read in _READERS.items()}
)


class AvroReader:
    def __init__(self, registered: RegisteredSchema, fields: Sequence[str]) -> None:
        writer = WriterSchema(registered, _READERS)
        self._schema, self._is_wrapped = writer.parsed, writer.is_wrapped
        self._is_raw = writer.is_bytes
        # The compiled reader would overflow the C stack on a deep enough record.
        self._is_recursive = writer.is_recursive
        self._read: Any = (_read_py if self._is_recursive else fastavro).schemaless_reader
        self._fields, self._wanted = fields, wanted_for(fields)
        self._is_flat = "." not in "".join(fields)

    def whole(self, record: bytes, start: int) -> Any:
        if self._is_raw:  # Confluent's serializers leave its length out
            length = BytesIO()
            fastavro.schemaless_writer(length, "long", len(record) - start)
            record, start = length.getvalue() + record[start:], 0
        stream = BytesIO(record)
        stream.seek(start)
        try:
            datum = self._read(stream, self._schema)
        except RecursionError:
            raise too_deep() from None
        except EOFError:
            raise misfit("Avro", "it ends too soon") from None
        except _DAMAGE:
            raise misfit("Avro", "a value is damaged") from None
        if stream.tell() != len(record):
            raise misfit("Avro", "bytes are left over")
        if self._is_wrapped:
            datum = datum["value"]
        if self._is_recursive:
            plain(datum)  # checks the depth
        return datum

    def plan(self, prefix: bytes, start: int, time: Time) -> PlanStep:
        if self._is_wrapped:
            return PlanStep()
        return AvroPlanner(self._schema, _READERS, self._fields, time).plan()

    def tree(self, record: bytes, start: int) -> Any:
        return cut_down(self.whole(record, start), self._wanted)

    def fields(self, record: bytes, start: int) -> tuple[Any, ...]:
        datum = self.whole(record, start)
        if type(datum) is list:
            raise not_an_object(datum)
        if type(datum) is not dict:
            raise Rejected("undecodable", "the Avro value is not a record or a map")
        if self._is_flat:
            return tuple(map(datum.get, self._fields))
        return tuple([pick(datum, path) for path in self._fields])

"""Events as record values, in each input format."""

import io
from collections.abc import Iterator
from typing import Any

from benchmarks import wide
from benchmarks.streams import Column, Events

AVRO_SCHEMA = {
    "type": "record",
    "name": "View",
    "fields": [
        {"name": "ts", "type": "long"},
        {"name": "page", "type": "string"},
        {"name": "user", "type": "string"},
        {"name": "ms", "type": "long"},
    ],
}
FRAMED = ("avro", "protobuf")
PROTOBUF_FIELDS = {"ts": "int64", "page": "string", "user": "string", "ms": "int64"}


def values(events: Events, positions: Column, keys: list[bytes], frame: bytes) -> Iterator[bytes]:
    stream = events.stream
    ts, user, ms = (column[positions].tolist() for column in (events.ts, events.user, events.ms))
    amounts = (cents / 100 for cents in ms)
    if stream.shape == "payment":
        payment = b'{"ts":%d,"card":"%s","id":"%s","merchant":"%s","amount":%.2f}'
        ids = (stream.id_text("t", number).encode() for number in positions.tolist())
        merchants = (stream.id_text("m", number).encode() for number in user)
        columns = [ts, keys, ids, merchants, amounts]
        if stream.devices:
            payment = payment[:-1] + b',"device":"d%07d"}'
            columns.append(events.device[positions].tolist())
        return map(payment.__mod__, zip(*columns, strict=True))
    if stream.shape == "sale":
        sale = b'{"ts":%d,"page":"%s","user":"u%d","amount":%.2f}'
        return map(sale.__mod__, zip(ts, keys, user, amounts, strict=True))
    if stream.shape == "request":
        request = b'{"ts":%d,"page":"%s","user":"u%d","ms":%d,"status":%d}'
        status = events.status[positions].tolist()
        return map(request.__mod__, zip(ts, keys, user, ms, status, strict=True))
    views = zip(ts, keys, user, ms, strict=True)
    if stream.shape == "wide":
        templates = map(wide.templates().__getitem__, (positions % wide.SHAPES).tolist())
        return map(bytes.__mod__, templates, views)
    if stream.format in FRAMED:
        records = ({"ts": t, "page": k.decode(), "user": f"u{u}", "ms": m} for t, k, u, m in views)
        return (_avro if stream.format == "avro" else _protobuf)(records, frame)
    view = b'{"ts":%d,"page":"%s","user":"u%d","ms":%d}'
    return map((view[:-1] if stream.format == "broken" else view).__mod__, views)


def _avro(records: Iterator[dict[str, Any]], frame: bytes) -> Iterator[bytes]:
    import fastavro

    schema = fastavro.parse_schema(AVRO_SCHEMA)
    for record in records:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, record)
        yield frame + body.getvalue()


def _protobuf(records: Iterator[dict[str, Any]], frame: bytes) -> Iterator[bytes]:
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    pool.Add(protobuf_file())
    view = message_factory.GetMessageClass(pool.FindMessageTypeByName("View"))
    first_message = b"\0"
    for record in records:
        yield frame + first_message + view(**record).SerializeToString()


def protobuf_file() -> Any:
    from google.protobuf import descriptor_pb2

    file = descriptor_pb2.FileDescriptorProto(name="view.proto", syntax="proto3")
    message = file.message_type.add(name="View")
    for number, (name, kind) in enumerate(PROTOBUF_FIELDS.items(), 1):
        message.field.add(name=name, number=number, type=f"TYPE_{kind.upper()}", label=1)
    return file

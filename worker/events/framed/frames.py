"""Where a record names its schema: in front of its payload, or in a header."""

from uuid import UUID

from worker.base.errors import Rejected
from worker.events.decoder import Headers
from worker.events.registry.client import SchemaId

KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"
# By a frame's first byte: a 4-byte id follows, or a GUID.
_FRAME_BYTES = {b"\0": 5, b"\1": 17}


def frame_of(record: bytes) -> bytes:
    """The magic byte and the schema's id; empty if the record has none."""
    length = _FRAME_BYTES.get(record[:1], 0)
    return record[:length] if len(record) >= length else b""


def id_in(frame: bytes) -> SchemaId:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:], signed=True)


def header_frame(headers: Headers, name: str) -> bytes:
    """The last such header, which holds just what would otherwise go before the payload."""
    found = None
    for each, value in headers or ():
        if each == name:
            found = value
    if found is None:
        return b""
    if not frame_of(found):
        raise Rejected("undecodable", f"the header {name} holds no schema id")
    return found


def unframed(value: bytes, headers: Headers) -> Rejected:
    detail = "the record does not start with a Schema Registry id"
    if any(name.startswith("apicurio.value.") for name, _ in headers or ()):
        detail += (
            ". It has Apicurio's own headers: give its serializer"
            " apicurio.registry.headers.enabled=false and apicurio.registry.as-confluent=true"
        )
    elif value[:16].lstrip().startswith(b"{"):
        detail += ". It looks like JSON: set source.format: json"
    return Rejected("undecodable", detail)

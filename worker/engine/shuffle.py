"""What a source partition sends to a windowed one: folded batches, and then its watermark."""

from typing import Any, NamedTuple

import msgspec

from worker.aggregates.packing import pack, unpack
from worker.engine.frames import chunks, frame, unframe
from worker.engine.head import Count, Time


class Parcel(msgspec.Struct, array_like=True):
    identity: dict[str, Any]
    watermark: Time | None
    left_out: bool
    seen: Time  # the latest time that a slot or window missing here has missed
    slots: list[str]
    batches: dict[str, bytes]  # by window id; every window is listed, if only with no bytes


class Piece(NamedTuple):
    """One shuffle record. Those of different sources interleave."""

    topic: str
    partition: Count
    number: Count
    total: Count
    data: bytes


def encode_parcel(parcel: Parcel, topic: str, partition: int) -> list[bytes]:
    pieces = chunks(pack(parcel))
    return [frame(pack([topic, partition, i, len(pieces), p])) for i, p in enumerate(pieces)]


def decode_piece(record: bytes | None) -> Piece:
    return msgspec.convert(unpack(unframe(record)), Piece)


def decode_parcel(pieces: list[bytes]) -> Parcel:
    return msgspec.convert(unpack(b"".join(pieces)), Parcel)

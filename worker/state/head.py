"""The last record of every checkpoint, which says what the others mean."""

import json
from typing import Annotated, Any

import msgspec

from worker.aggregates.packing import pack, unpack
from worker.errors import StateError
from worker.state.frames import frame, reading, unframe
from worker.times import FOREVER, NEVER, NO_START

# With room for a window's size to be added, and for the sum to fit a word.
Time = Annotated[int, msgspec.Meta(ge=NEVER - NO_START, le=FOREVER + NO_START)]
# One that an item may be given. Any later one would not fit there.
ItemTime = Annotated[int, msgspec.Meta(ge=NEVER, le=NO_START)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2 * FOREVER)]
Offset = Annotated[int, msgspec.Meta(ge=-1, le=2 * FOREVER)]


class WindowHead(msgspec.Struct):
    since: Count  # the checkpoint from which this window's sections are its own
    complete_from: Time
    remembers: str  # the `emit` and `on_empty` under which last rows are remembered
    remembers_since: Count
    progress: list[Time | str | list[Time] | None]


class Head(msgspec.Struct, omit_defaults=True):
    identity: dict[str, Any]
    number: Count
    oldest: Count
    offset: Offset
    watermark: Time | None
    note: Any
    clock: list[Time] = []  # all that the watermark and the order of arrival are worked out from
    left_out: bool = False
    # For a shuffle partition: how far its sources have come, and how far it has taken parcels.
    claims: list[tuple[bytes, Time | None]] = []
    taken_to: Count = 0
    sources: list[Any] = []  # what format 1 had instead
    records: tuple[Count, Count] = (0, 0)  # the range of live data records
    windows: dict[str, WindowHead] = {}
    aggregates: dict[str, Time] = {}  # from when each is complete


def head_key(topic: str, partition: int) -> bytes:
    return f"head/{topic}/{partition}".encode()


def is_head(key: bytes) -> bool:
    return key.startswith(b"head/")


def encode_head(head: Head) -> bytes:
    return frame(pack(head))


def decode_head(record: bytes, identity: dict[str, Any]) -> Head:
    with reading():
        head = msgspec.convert(unpack(unframe(record)), Head)
        check_identity(head.identity, identity)
    return head


def check_identity(stored: dict[str, Any], ours: dict[str, Any]) -> None:
    changes = [
        f"{name} was {json.dumps(stored.get(name))} and is now {json.dumps(value)}"
        for name, value in ours.items()
        if stored.get(name) != value
    ]
    if changes:
        raise StateError(f"it belongs to another definition of the pipeline: {'; '.join(changes)}")

"""The last record of every checkpoint, which says what the others mean."""

import json
from typing import Annotated, Any

import msgspec

from worker.base.errors import StateError
from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import NEVER
from worker.state.log.frames import frame, reading, unframe
from worker.state.log.numbers import Count, Offset, Time
from worker.state.log.outline import Outline
from worker.state.log.stops import Rebuild


class WindowHead(msgspec.Struct, omit_defaults=True):
    since: Count  # the checkpoint from which this window's sections are its own
    complete_from: Time
    remembers: str  # the `emit` and `on_empty` under which last rows are remembered
    remembers_since: Count
    progress: list[Time | str | list[Time] | None]
    outline: Outline | None = None  # none for `dedupe` and a span, or if it was not stored
    # For one span of a window with `panes`: that window, and from when each partial is complete.
    parent: str = ""
    span: Count = 0
    slots: dict[str, Time] = {}
    lookback: Count = 0  # how much longer than its rows the window needs its segments


class Head(msgspec.Struct, omit_defaults=True):
    identity: dict[str, Any]
    number: Count
    oldest: Count
    offset: Offset
    watermark: Time | None
    note: Any
    clock: list[Time] = []  # all that the watermark and the order of arrival are worked out from
    left_out: bool = False  # a source that has been quiet for `idle`
    clock_bound: Time = NEVER
    is_returning: bool = False  # it has been quiet, and has yet to catch up with the others
    waiting: list[Time] = []  # the newest records whose times are not yet believed
    waits: tuple[Count, Count] = (0, 0)  # how many records wait, and the most that ever could
    # For a shuffle partition: how far its sources have come, and how far it has taken parcels.
    claims: list[tuple[bytes, Time | None]] = []
    dues: list[tuple[bytes, Time]] = []  # with the clock's bounds
    quiet: list[tuple[bytes, Count]] = []  # for how long the others have gone on without them
    is_roused: bool = False
    taken_to: Count = 0
    released_to: Count | None = None  # if their claims and other keys' events are not that far
    records: tuple[Count, Count] = (0, 0)  # the range of live data records
    windows: dict[str, WindowHead] = {}
    slots: dict[str, Time] = {}  # from when each partial is complete
    stride: Annotated[int, msgspec.Meta(ge=1, le=2**32)] = 1  # arrivals for each offset
    rebuild: Rebuild | None = None
    # A source whose events before this time came from files. Those of its records before
    # `history_offset` are skipped; that is -1 once a plain rebuild has let the files' events go.
    history_to: Time = NEVER
    history_offset: Offset = -1
    previous_time: Time | None = None  # of the last event, for local times that occur twice


def head_key(topic: str, partition: int) -> bytes:
    return f"head/{topic}/{partition}".encode()


def place_of(key: bytes) -> tuple[str, int] | None:
    """Whose head it is, if it is one."""
    match key.decode(errors="replace").split("/"):
        case ["head", topic, number] if number.isdecimal():
            return topic, int(number)
    return None


def is_head(key: bytes) -> bool:
    return key.startswith(b"head/")


def encode_head(head: Head) -> bytes:
    return frame(pack(head))


def decode_head(record: bytes) -> Head:
    with reading():
        return msgspec.convert(unpack(unframe(record)), Head)


def check_identity(stored: dict[str, Any], ours: dict[str, Any]) -> None:
    changes = [
        f"{name} was {json.dumps(stored.get(name))} and is now {json.dumps(value)}"
        for name, value in ours.items()
        if stored.get(name) != value
    ]
    if changes:
        raise StateError(f"it belongs to another definition of the pipeline: {'; '.join(changes)}")

"""What a worker sends to a shuffle partition: folded batches, and then its sources' watermarks."""

from typing import Any, Literal, NamedTuple

import msgspec

from worker.base.message_pack import pack, unpack
from worker.state.log.frames import chunks, frame, unframe
from worker.state.log.log import Section
from worker.state.log.numbers import Count, Time
from worker.state.log.outline import Outline
from worker.state.log.sources import Claim, Place

# The kind of a section made from unfolded events: a roll-up's panes, or another key's events.
RETURNED = "returned"
# After its values, an unfolded event has its id for `dedupe`, more of its stamp, and any Remark.
UNFOLDED_SLOTS = "id", "watermark", "ceiling", "remark"


class LateRecord(msgspec.Struct, array_like=True):
    """A record that is late, unless its key's owner finds otherwise."""

    key: bytes | None
    value: bytes | None
    topic: str
    partition: int
    offset: int
    timestamp: int | None = None
    headers: list[tuple[str, bytes | None]] | None = None


class Remark(msgspec.Struct, array_like=True):
    """Goes with an unfolded event that may be late, or is from the future."""

    late: LateRecord | bool | None  # True: that of the event before
    is_future: bool = False
    element: int = -1  # which of that record's events it is, if the record can have several


MailKind = Literal["reply", "verdict", "lost"]


class Mail(NamedTuple):
    """From one shuffle partition to another, about the events of an aggregate's own key.

    A reply has that key's columns, and a verdict whether an unfolded event was taken. `lost` goes
    to all, and has no data: some of the events so far will get neither.
    """

    kind: MailKind
    key: str
    slots: list[str]
    data: bytes


class Parcel(msgspec.Struct, array_like=True, omit_defaults=True):
    identity: dict[str, Any]
    claims: list[Claim]
    seen: Time  # the latest time that a slot or window missing here has missed
    slots: list[str]
    sections: list[Section]  # every window is listed, if only with no data
    outlines: dict[str, Outline] = {}  # of the sender's windows, by id
    homes: list[tuple[str, Count, list[str]]] = []  # in a rebuild: the keys that a source has
    mail: list[Mail] = []


class Piece(NamedTuple):
    """One shuffle record. Those of different workers interleave, so each names its sender."""

    topic: str
    partition: Count
    number: Count
    total: Count
    data: bytes


def encode_parcel(parcel: Parcel, sender: Place) -> list[bytes]:
    pieces = chunks(pack(parcel))
    return [frame(pack([*sender, i, len(pieces), piece])) for i, piece in enumerate(pieces)]


def decode_piece(record: bytes) -> Piece:
    return msgspec.convert(unpack(unframe(record)), Piece)

"""Puts the records of a shuffle partition together into parcels."""

import msgspec

from worker.aggregates.packing import unpack
from worker.base.errors import StateError
from worker.engine.messages import Place
from worker.state.log.format1 import Format1
from worker.state.log.frames import reading
from worker.state.log.parcel import Parcel, decode_piece


class Parcels:
    def __init__(self, format1: Format1, taken_to: int = 0) -> None:
        self.taken_to = taken_to  # every parcel that ends before this offset has been given
        self._format1 = format1
        self._unfinished: dict[Place, tuple[int, list[bytes]]] = {}  # first offset, and pieces

    @property
    def unfinished(self) -> list[int]:
        """The offsets at which parcels begin that still lack pieces."""
        return [first for first, _ in self._unfinished.values()]

    def take(self, record: bytes, offset: int) -> Parcel | None:
        with reading():
            piece = decode_piece(record)
            sender = piece.topic, piece.partition
            first, pieces = self._unfinished.pop(sender, (offset, []))
            if piece.number != len(pieces):
                if offset < self.taken_to:  # the tail of one that was taken
                    return None
                raise StateError("a shuffle record is missing")
            pieces.append(piece.data)
            if len(pieces) < piece.total:
                self._unfinished[sender] = first, pieces
            if len(pieces) < piece.total or offset < self.taken_to:
                return None
            self.taken_to, data = offset + 1, unpack(b"".join(pieces))
            if record[0] == 1:
                return self._format1.parcel(data, sender)
            return msgspec.convert(data, Parcel)

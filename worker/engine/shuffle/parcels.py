"""Puts the records of a shuffle partition together into parcels."""

from worker.base.errors import StateError
from worker.base.message_pack import unpack
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.tasks.older_formats import read_parcel
from worker.state.log.frames import reading
from worker.state.log.parcel import Parcel, decode_piece


class Parcels:
    def __init__(self, plan: Plan, taken_to: int = 0) -> None:
        self.taken_to = taken_to  # every parcel that ends before this offset has been given
        self._plan = plan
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
            self.taken_to = offset + 1
            return read_parcel(self._plan, record[0], unpack(b"".join(pieces)), sender)

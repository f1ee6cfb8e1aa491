"""Puts the records of a shuffle partition together into parcels."""

from worker.base.errors import StateError
from worker.base.message_pack import unpack
from worker.engine.messages import Place
from worker.engine.plan.plan import Plan
from worker.engine.tasks.older_formats import read_parcel
from worker.state.log.frames import reading
from worker.state.log.parcel import Parcel, decode_piece


class Parcels:
    def __init__(self, plan: Plan, taken_to: int = 0, repeats: bool = False) -> None:
        """With `repeats`, it also gives those that it had given."""
        self._repeats = repeats
        self.began_at, self.is_repeat = -1, False  # of the one that it has just given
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
            self.began_at, self.is_repeat = first, offset < self.taken_to
            if len(pieces) < piece.total or (self.is_repeat and not self._repeats):
                return None
            self.taken_to = max(self.taken_to, offset + 1)
            return read_parcel(self._plan, record[0], unpack(b"".join(pieces)), sender)

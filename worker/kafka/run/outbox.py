"""What a partition has to write in the next transaction. It is kept until one commits."""

import itertools
from collections.abc import Callable, Iterable

import msgspec

from worker.base.privacy import revealed
from worker.engine.messages import Checkpoint, Counts, DeadLetter, Exports, Outgoing, Place
from worker.engine.rows.run import Rows
from worker.kafka.client.batches import Portion
from worker.kafka.client.topics import PipelineTopics
from worker.kafka.client.transport import RecordHeaders
from worker.state.batch import Batch
from worker.state.log.log import Records

# More than the framing of a batch of one record, with the header `truncated`.
_FRAMING_BYTES = 200
_HEADER_BYTES = 8  # at most, for the lengths of a header's name and value
# About what Python and librdkafka spend on holding one record.
_HOLDING_BYTES = 300
_DETAIL_CHARACTERS = 500

Letter = tuple[bytes | None, bytes | None, RecordHeaders]  # key, value and headers
RowEncoder = Callable[[bytes], bytes]


class _Windowed(msgspec.Struct):
    window: str


def address_letter(letter: DeadLetter, limit: int) -> Letter:
    """A dead letter as a record of at most `limit` bytes. Our headers come last, from `reason`."""
    ours: RecordHeaders = [
        ("reason", letter.reason),
        ("detail", revealed(letter.detail)[:_DETAIL_CHARACTERS].encode(errors="backslashreplace")),
        ("topic", letter.topic),
        ("partition", str(letter.partition)),
        ("offset", str(letter.offset)),
    ]
    if letter.timestamp is not None:
        ours.append(("timestamp", str(letter.timestamp)))
    if letter.elements:
        ours.append(("elements", ",".join(map(str, letter.elements))))
    own: RecordHeaders = list(letter.headers or ())
    key, value = letter.key, letter.value
    room = max(0, limit - _FRAMING_BYTES - _bytes_of(ours))
    size = len(key or b"") + len(value or b"")
    if size + _bytes_of(own) > room:
        ours.append(("truncated", str(size + _bytes_of(own) - _HEADER_BYTES * len(own))))
        # Each part may take half of the room that is left, and more if the others need less.
        own = _headers_within(own, max(room // 2, room - size))
        room -= _bytes_of(own)
        key = key and key[: max(room // 2, room - len(value or b""))]
        value = value and value[: room - len(key or b"")]
    return key, value, own + ours


def _bytes_of(headers: RecordHeaders) -> int:
    return sum(_HEADER_BYTES + len(name.encode()) + len(data or b"") for name, data in headers)


def _headers_within(headers: RecordHeaders, room: int) -> RecordHeaders:
    """Each is kept whole or left out, since part of an id would pass for another."""
    kept = []
    for header in headers:
        if (size := _bytes_of([header])) <= room:
            kept.append(header)
            room -= size
    return kept


class Outbox:
    def __init__(self, place: Place, topics: PipelineTopics, encode: RowEncoder | None) -> None:
        self.portion = Portion()  # of rows
        self._place = place
        self._encode = encode
        self._row_bytes = topics.record_bytes[topics.names.sink] - _FRAMING_BYTES
        self._letter_bytes = topics.record_bytes[topics.names.dead_letters]
        self.clear()

    def clear(self) -> None:
        self.rows: list[Rows] = []
        self.letters: list[Letter] = []
        self.checkpoint: Checkpoint | None = None  # which covers all the rest
        self.folded: list[Batch] = []
        self.mail: list[Outgoing] = []
        self.state: Records = []  # new records, which mean nothing until a head names them
        self.state_bytes = 0
        self.closing: Records = []  # tombstones, and last the head
        self.counts = Counts()
        self.exports: Exports = {}
        self.weight = 0  # roughly the memory that it takes to hold and to send all this

    def add_rows(self, rows: Rows, offset: int) -> list[DeadLetter]:
        """Gives back, as dead letters, the rows that the sink would refuse."""
        encode = self._encode
        encoded = Rows((key, encode(value)) for key, value in rows) if encode else rows
        self.portion.saw(encoded.largest)
        self.weight += encoded.size + _HOLDING_BYTES * len(rows)
        if encoded.largest <= self._row_bytes:
            self.rows += [encoded] if encoded else []
            return []
        kept, refused = [], []
        for (key, value), (_, as_json) in zip(encoded, rows, strict=True):
            key_bytes = None if key is None else key.encode()
            size = len(value) + len(key_bytes or b"")
            if size <= self._row_bytes:
                kept.append((key, value))
                continue
            detail = f"a row of {size:,} bytes, and the sink takes {self._row_bytes:,}"
            refused.append(
                DeadLetter("too_large", detail, key_bytes, as_json, *self._place, offset)
            )
            self.counts.rows[msgspec.json.decode(as_json, type=_Windowed).window] -= 1
            self.counts.dead_letters["too_large"] += 1
        self.rows.append(Rows(kept))
        return refused

    def add_letters(self, letters: Iterable[DeadLetter]) -> None:
        for letter in letters:
            key, value, headers = address_letter(letter, self._letter_bytes)
            self.letters.append((key, value, headers))
            self.weight += len(value or b"") + _bytes_of(headers) + 3 * _HOLDING_BYTES

    def seal(self, checkpoint: Checkpoint) -> None:
        *changes, head = checkpoint.records
        self.checkpoint, self.folded, self.mail = checkpoint, checkpoint.folded, checkpoint.mail
        self.state = [record for record in changes if record[1] is not None]
        self.closing = [*(record for record in changes if record[1] is None), head]
        self.state_bytes = sum(len(value or b"") for _, value in self.state)
        self.weight += self.state_bytes + _HOLDING_BYTES * len(checkpoint.records)

    def state_within(self, room: int) -> Records:
        """The first new records, as many as fit."""
        sizes = itertools.accumulate(len(value or b"") for _, value in self.state)
        return self.state[: sum(1 for _ in itertools.takewhile(room.__ge__, sizes))]

    def state_sent(self, count: int) -> None:
        self.state_bytes -= sum(len(value or b"") for _, value in self.state[:count])
        del self.state[:count]

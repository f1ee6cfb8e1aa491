"""Files, one after another, as the batches of records that the engine takes."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from worker.engine.messages import Place
from worker.engine.records import Record
from worker.events.decoder import Decoder
from worker.events.paths import WHOLE
from worker.events.shaping.shape import Shape, new_scope
from worker.replaying.formats.csv_cells import Ambiguous
from worker.replaying.formats.csv_roles import roles_in
from worker.replaying.formats.kcat import kcat_records
from worker.replaying.formats.reading import RecordKind, RecordSource, line_decoder, record_kind
from worker.replaying.formats.stream import opened
from worker.replaying.formats.text import Notify
from worker.replaying.stand_ins import StandIns
from worker.replaying.tables import Entries

# Hears which fields are read, and what a record is.
Opener = Callable[[Sequence[str], RecordKind], AbstractContextManager[RecordSource]]


class Chunk(NamedTuple):
    file: str  # empty if there is only one
    place: Place
    decoder: Decoder
    lines: Sequence[int]
    records: list[Record]
    share: float | None  # of the file, up to here

    @property
    def size(self) -> int:
        return sum(record.size() for record in self.records[::16]) * 16


Chunks = Callable[[Shape], Generator[Chunk, None, None]]


def from_files(
    stand_ins: StandIns, files: Sequence[tuple[str, Opener]], tables: Mapping[str, Entries]
) -> Chunks:
    """All are one partition."""
    pipeline = stand_ins.pipeline
    plain = Shape(pipeline, new_scope(pipeline, tables))
    required = [*plain.required_paths(), *stand_ins.required]
    read = [path for path in dict.fromkeys([*required, *plain.paths]) if path != WHOLE]

    def chunks(shape: Shape) -> Generator[Chunk, None, None]:
        # A CSV header matches the names that are read, whatever its case, also in a whole event.
        fields = [*shape.decoded, *read] if WHOLE in shape.decoded else shape.decoded
        for name, opener in files:
            with opener(read, record_kind(plain)) as source:
                source.require(required)
                make, decoder = (
                    stand_ins.record_maker(source),
                    source.decoder(roles_in(pipeline), fields),
                )
                place = pipeline.source.topics[0], 0
                for lines, values in source.batches():
                    try:
                        yield Chunk(
                            name, place, decoder, lines, make(lines, values), source.progress()
                        )
                    except Ambiguous as error:  # also from the reader of the chunk
                        raise Ambiguous(f"line {lines[values.index(error.row)]}: {error}") from None

    return chunks


def from_dumps(
    files: Sequence[tuple[str, str]], note: Notify, if_held_open: Callable[[], None] | None
) -> Chunks:
    """`files` are names and paths of dumps by kcat."""

    def chunks(shape: Shape) -> Generator[Chunk, None, None]:
        decoder, topics = (
            line_decoder(record_kind(shape), shape.decoded),
            shape.pipeline.source.topics,
        )
        for name, path in files:
            with opened(path, if_held_open) as stream:
                for place, lines, records in kcat_records(stream, topics, note):
                    yield Chunk(name, place, decoder, lines, list(records), stream.progress())

    return chunks

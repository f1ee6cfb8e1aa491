"""Files and tables, one after another, as the batches of records that the engine takes."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from worker.engine.messages import Place
from worker.engine.records import Records
from worker.events.decoder import Decoder
from worker.events.paths import WHOLE
from worker.events.shaping.shape import Shape, new_scope
from worker.replaying.formats.csv_cells import Ambiguous
from worker.replaying.formats.kcat import kcat_records
from worker.replaying.formats.roles import roles_in
from worker.replaying.formats.source import (
    RecordKind,
    RecordSource,
    Verbatim,
    line_decoder,
    record_kind,
)
from worker.replaying.formats.stream import opened
from worker.replaying.formats.text import Notify
from worker.replaying.stand_ins import StandIns
from worker.replaying.tables import Entries


class File(NamedTuple):
    name: str  # empty if there is only one
    topic: str
    # Hears which fields are read, and what a record is.
    open: Callable[[Sequence[str], RecordKind], AbstractContextManager[RecordSource]]


class Chunk(NamedTuple):
    file: str
    place: Place
    source: RecordSource
    decoder: Decoder
    lines: Sequence[int]
    values: list[bytes]
    records: Records
    share: float | None  # of the file, up to here
    columns: Sequence[Verbatim] = ()


Chunks = Callable[[Shape], Generator[Chunk, None, None]]


def from_files(
    stand_ins: StandIns,
    files: Sequence[File],
    tables: Mapping[str, Entries],
    with_columns: bool = False,
) -> Chunks:
    """Those of a topic are one partition."""
    pipeline = stand_ins.pipeline
    plain, roles = Shape(pipeline, new_scope(pipeline, tables)), roles_in(pipeline)
    required = [*plain.required_paths(), *stand_ins.required]
    read = [path for path in dict.fromkeys([*required, *plain.paths]) if path != WHOLE]

    def chunks(shape: Shape) -> Generator[Chunk, None, None]:
        # A CSV header matches the names that are read, whatever its case, also in a whole event.
        fields = [*shape.decoded, *read] if WHOLE in shape.decoded else shape.decoded
        for file in files:
            with file.open(read, record_kind(plain)) as source:
                source.require(required)
                make, decoder = stand_ins.record_maker(source), source.decoder(roles, fields)
                columns = source.columns(roles, read) if with_columns else lambda _: []
                for lines, values in source.batches():
                    try:
                        own = lines, values, make(lines, values), source.progress(), columns(values)
                        yield Chunk(file.name, (file.topic, 0), source, decoder, *own)
                    except Ambiguous as error:  # also from the reader of the chunk
                        raise Ambiguous(f"line {lines[values.index(error.row)]}: {error}") from None

    return chunks


def from_dumps(
    files: Sequence[tuple[str, str]], note: Notify, if_held_open: Callable[[], None] | None
) -> Chunks:
    """`files` are names and paths of dumps by kcat."""

    def chunks(shape: Shape) -> Generator[Chunk, None, None]:
        source = RecordSource(record_kind(shape))
        decoder = line_decoder(record_kind(shape), shape.decoded)
        for name, path in files:
            with opened(path, if_held_open) as stream:
                for place, lines, found in kcat_records(stream, shape.pipeline.source.topics, note):
                    own = [each.value() or b"" for each in found], Records(found), stream.progress()
                    yield Chunk(name, place, source, decoder, lines, *own)

    return chunks

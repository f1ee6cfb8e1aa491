"""What every kind of file or table offers a replay."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from worker.base.errors import Rejected
from worker.base.hints import listed, nearest
from worker.base.values import shown
from worker.events.decoder import Decoder
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import WHOLE
from worker.events.shaping.shape import Shape
from worker.events.text import TextDecoder
from worker.replaying.arrow.types import ArrowType
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import NumberedRecords
from worker.words.array import Words

# What a record is: a JSON object or a CSV row; also any other JSON value; above all an array; or a
# line of text.
RecordKind = Literal["objects", "values", "arrays", "text"]
# How a column's values are held: as Arrow stores them, as the text of CSV's cells, or as JSON's.
Form = ArrowType | Literal["cells", "json"]


class Verbatim(NamedTuple):
    """A column of some records, as it came."""

    name: str
    form: Form
    values: Words

    @classmethod
    def of(cls, name: str, form: Form, values: Sequence[Any]) -> "Verbatim":
        words = Words(len(values), True)
        words.fill(values)
        return cls(name, form, words)


ReadColumns = Callable[[list[bytes]], list[Verbatim]]


def record_kind(shape: Shape) -> RecordKind:
    source = shape.pipeline.source
    if source.format == "text":
        return "text"
    if source.array_path == WHOLE:
        return "arrays"
    return "values" if shape.takes_any_value or source.is_reshaped else "objects"


def line_decoder(kind: RecordKind, fields: Sequence[str]) -> Decoder:
    return TextDecoder(len(fields)) if kind == "text" else JsonDecoder(fields)


def no_column(field: str, names: Sequence[str]) -> str:
    near = nearest(field, names)
    advice = f"Did you mean {shown(near)}?" if near else "Add it, or rename one."
    return f"no column {shown(field)}, only {listed(map(shown, names))}. {advice}"


def check_unique(names: Sequence[str]) -> None:
    for name in names:
        if (count := names.count(name)) > 1:
            raise UnsuitedFile(f"{count} columns are named {shown(name)}. Rename all but one.")


class RecordSource:
    """By default, its records are JSON or text. Decoders are made before any batch is read, and
    a batch's records can be read only until the next is asked for."""

    def __init__(self, kind: RecordKind) -> None:
        self._kind = kind

    def require(self, fields: Sequence[str]) -> None:
        """Refuses a table without a column that every event needs."""

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        return line_decoder(self._kind, fields)

    def columns(self, roles: Roles, fields: Sequence[str]) -> ReadColumns:
        """For all of them. `fields` are the names that the pipeline knows some by."""
        return _json_columns

    def batches(self) -> Iterator[NumberedRecords]:
        raise NotImplementedError

    def progress(self) -> float | None:
        return None

    def size_of(self, records: list[bytes]) -> int:
        """About how many bytes a batch has held, once it has been read."""
        return sum(map(len, records[::16])) * 16

    def text_of(self, record: bytes) -> bytes:
        """For a dead letter."""
        return record


def _json_columns(records: list[bytes]) -> list[Verbatim]:
    decode, rows = JsonDecoder([WHOLE]).tree, []
    for record in records:
        try:
            row = decode(record) if record else None
        except Rejected:  # the engine says why
            row = None
        rows.append(row if type(row) is dict else {})
    names = dict.fromkeys(name for row in rows for name in row)
    return [Verbatim.of(name, "json", [row.get(name) for row in rows]) for name in names]

"""Tells from a file's first lines what kind it is, and reads it as that."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from worker.base.values import shown
from worker.events.decoder import Decoder
from worker.events.paths import WHOLE
from worker.replaying.formats.csv_decoder import CsvDecoder
from worker.replaying.formats.csv_header import Header, find_header, looks_delimited
from worker.replaying.formats.json_values import REMARK_STARTS, JsonValues
from worker.replaying.formats.roles import Roles
from worker.replaying.formats.source import ReadColumns, RecordKind, RecordSource, no_column
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import Notify, NumberedRecords, Text, lines_in

_SAMPLE_BYTES = 2**18
_SAMPLE_LINES = 2000
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_CSV_SUFFIXES = {".csv", ".tsv"}
_OBJECT_LINE = re.compile(rb"\s*\{.*\}\s*", re.DOTALL)
_ARRAY_LINE = re.compile(rb"\s*\[.*\]\s*", re.DOTALL)
_ARRAY_START = re.compile(rb'\[\s*(?:[\[\]{"]|(?:null|true|false|[-+.\deE]+)\s*[,\]]|$)')


class EventFile(RecordSource):
    """JSON Lines, a JSON array, pretty-printed JSON objects, CSV with a header, or plain text."""

    def __init__(
        self,
        chunks: Iterator[bytes],
        name: str,
        note: Notify,
        fields: Sequence[str],
        kind: RecordKind = "objects",
        progress: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`fields` are the ones that will be read: a CSV header is the row that names them."""
        super().__init__(kind)
        self._text, self._progress, self._note = Text(chunks, note), progress, note
        self._header: Header | None = None
        self._sample: list[bytes] = []
        self._spans_lines = False
        first_line = self._text.head.lstrip().partition(b"\n")[0]
        if kind != "text" and not _OBJECT_LINE.fullmatch(first_line):
            self._look_closer(set(PurePath(name.lower()).suffixes), fields)

    def _look_closer(self, suffixes: set[str], fields: Sequence[str]) -> None:
        while self._text.read_ahead(_SAMPLE_BYTES):
            pass
        lines = [line.rstrip(b"\r") for line in self._text.head.split(b"\n", _SAMPLE_LINES)]
        if len(lines) > _SAMPLE_LINES or (len(lines) > 1 and not self._text.complete):
            lines.pop()
        filled = [line for line in lines if line.strip()]
        objects = sum(bool(_OBJECT_LINE.fullmatch(line)) for line in filled)
        if not suffixes & _CSV_SUFFIXES or not find_header(lines, fields):
            self._spans_lines = _spans_lines(filled, objects)
            if self._has_value_lines(filled):
                return
            mostly_objects = 2 * objects >= len(filled) or (objects and suffixes & _JSON_SUFFIXES)
            if self._spans_lines or mostly_objects:
                return
        lines = self._text.as_utf8(lines)
        # What takes a whole value may give its fields other names than the file does.
        is_table = bool(suffixes & _CSV_SUFFIXES) or looks_delimited(lines)
        self._header = find_header(lines, fields, 0 if self._kind != "objects" and is_table else 1)
        if self._header is not None:
            self._sample = lines[self._header.line + self._header.length - 1 :]
        elif suffixes & _CSV_SUFFIXES or (
            looks_delimited(lines)
            and not suffixes & _JSON_SUFFIXES
            and not any(line.lstrip().startswith(b"{") for line in filled)
        ):
            raise UnsuitedFile(
                f"found no header row that names {', '.join(map(shown, fields))}. The file starts"
                f" with {shown(filled[0].decode(errors='replace'))}. Add a header with commas,"
                " semicolons or tabs between its names, or use the file's names in the pipeline."
            )

    def _has_value_lines(self, filled: list[bytes]) -> bool:
        """Whether each line is a JSON array or string, which is then a record of its own."""
        arrays = sum(bool(_ARRAY_LINE.fullmatch(line)) for line in filled)
        first = filled[0] if filled else b""
        # A lone line is likelier to be a whole file's array.
        is_enough = 2 * arrays >= len(filled) and (arrays > 1 or self._kind == "arrays")
        are_arrays = is_enough and bool(_ARRAY_LINE.fullmatch(first))
        if self._kind != "objects" and (are_arrays or first.startswith(b'"{')):
            self._spans_lines = False
            return True
        if are_arrays:
            self._note(
                "Each line is an array, and its elements are read as records. If a Kafka record"
                " holds such an array, run needs source.explode: $value."
            )
        return False

    def require(self, fields: Sequence[str]) -> None:
        for field in fields:
            if self._header is not None and self._header.column_of(field) is None:
                problem = no_column(field, self._header.names)
                raise UnsuitedFile(f"line {self._header.line}: the header has {problem}")

    def decoder(self, roles: Roles, fields: Sequence[str]) -> Decoder:
        if self._header is None:
            return super().decoder(roles, fields)
        return CsvDecoder(roles, fields, self._header, self._sample, self._note)

    def columns(self, roles: Roles, fields: Sequence[str]) -> ReadColumns:
        if self._header is None:
            return super().columns(roles, fields)
        return CsvDecoder(roles, [*fields, WHOLE], self._header, self._sample, self._note).verbatim

    def progress(self) -> float | None:
        return self._progress()

    def batches(self) -> Iterator[NumberedRecords]:
        chunks = self._text.chunks()
        batches = JsonValues(chunks).batches() if self._spans_lines else lines_in(chunks)
        batches = ((lines, self._text.as_utf8(records)) for lines, records in batches)
        if self._header is not None:
            return _rows_below(self._header, batches)
        is_json_lines = self._kind != "text" and not self._spans_lines
        return map(_without_nulls, batches) if is_json_lines else batches


def _without_nulls(batch: NumberedRecords) -> NumberedRecords:
    """That is how a tombstone is written to a file."""
    lines, records = batch
    if min(map(len, records), default=0) >= 16:
        return batch
    return lines, [b"" if len(each) < 16 and each.strip() == b"null" else each for each in records]


def _spans_lines(filled: list[bytes], objects: int) -> bool:
    """Whether this is an array or pretty-printed, and not JSON Lines with a bad first line."""
    filled = [line for line in filled if not line.startswith(REMARK_STARTS)]
    first = filled[0].strip() if filled else b""
    if _ARRAY_START.match(first):
        is_open = first.endswith((b"[", b"{", b",")) or filled[-1].strip() == b"]"
        return not objects or is_open
    if first.startswith(b"{") and len(filled) > 1:
        second = filled[1].strip()
        goes_on = first.endswith((b"{", b"[", b",")) or second.startswith(b",")
        nested = first.endswith(b"[")
        return goes_on and (nested or not second.startswith(b"{"))
    return False


def _rows_below(header: Header, lines: Iterator[NumberedRecords]) -> Iterator[NumberedRecords]:
    """Empty rows, and the header again where files were joined, count as blank lines."""
    first = header.line + header.length

    def below() -> Iterator[NumberedRecords]:
        for numbers, batch in lines:
            above = max(first - numbers[0], 0)
            yield numbers[above:], batch[above:]

    padding = b' "\t\x1a' + header.dialect.delimiter.encode()
    headers = (header.text, "\ufeff".encode() + header.text)
    for numbers, rows in header.dialect.rows(below()):
        yield numbers, [row if row.strip(padding) and row not in headers else b"" for row in rows]

"""Finds a CSV file's header and delimiter, by looking for the names that the pipeline reads."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from worker.base.errors import Rejected
from worker.base.values import shown
from worker.replaying.formats.csv_rows import Dialect
from worker.replaying.formats.stream import UnsuitedFile

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_LONGEST_HEADER = 2**18
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]+")


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    line: int
    length: int  # in lines
    text: bytes
    names: list[str]

    def column_of(self, field: str) -> int | None:
        """An exact name wins over one that differs in case or spacing."""
        columns = [at for at, name in enumerate(self.names) if name == field]
        columns = columns or [at for at, name in enumerate(self.names) if _alike(name, field)]
        if len(columns) > 1:
            raise UnsuitedFile(
                f"line {self.line}: columns {columns[0] + 1} and {columns[1] + 1} could both be"
                f" {shown(field)}. Rename one of them."
            )
        return columns[0] if columns else None


def find_header(lines: Sequence[bytes], fields: Sequence[str], least: int = 1) -> Header | None:
    """The first of the rows that name the most of `fields`; what stands above it is a title."""
    wanted = {_plain(field) for field in fields}
    best, best_score = None, (0, False)
    for dialect in map(Dialect, _DELIMITERS):
        for at in range(min(len(lines), _MOST_TITLE_LINES)):
            header = _header_at(lines, at, dialect)
            if header is not None:
                named = len(wanted.intersection(map(_plain, header.names)))
                score = named, len(header.names) > 1
                if named >= least and score > best_score:
                    best, best_score = header, score
    return best


def looks_delimited(lines: Sequence[bytes]) -> bool:
    """Whether most lines hold one of the delimiters."""
    filled = [line for line in lines if line.strip()]
    counts = (sum(mark in line for line in filled) for mark in _DELIMITERS.encode())
    return len(filled) > 1 and 2 * max(counts) > len(filled)


def _header_at(lines: Sequence[bytes], at: int, dialect: Dialect) -> Header | None:
    for length in (1, 2, 3):  # a spreadsheet's wrapped heading holds line breaks
        text = b"\n".join(lines[at : at + length])
        if len(text) > _LONGEST_HEADER:
            break
        try:
            names = [name.strip() for name in dialect.cells(text)]
        except Rejected:
            continue
        names[0] = names[0].removeprefix("#").strip()
        return Header(dialect, at + 1, length, text, names)
    return None


def _alike(name: str, field: str) -> bool:
    return _plain(name) == _plain(field)


def _plain(name: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold()

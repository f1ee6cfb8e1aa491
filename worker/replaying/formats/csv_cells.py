"""Reads a CSV cell as the JSON value that it stands for, decimal commas included."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from worker.base.values import shown
from worker.replaying.formats.stream import UnsuitedFile
from worker.replaying.formats.text import Notify

_BOOLEANS = {"true": True, "false": False}
_LONGEST_NUMBER = 400
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_SPACERS = " '\u00a0\u2009\u2019\u202f"
_TO_PYTHON = {
    ".": str.maketrans({"\u2212": "-"} | dict.fromkeys(_SPACERS + ",")),
    ",": str.maketrans({"\u2212": "-", ",": "."} | dict.fromkeys(_SPACERS + ".")),
}
# Leading zeros, a plus before a whole number and forms like 12e45 mark an id. Such a cell stays
# text, which aggregates that need a number still read as one.
_NUMBER = {
    mark: re.compile(
        rf"(?!\+\d+$)[-+\u2212]?(?:(?:0|[1-9]\d*|[1-9]\d{{0,2}}([{group}{_SPACERS}])\d{{3}}"
        rf"(?:\1\d{{3}})*)(?:[{mark}]\d+{_EXPONENT})?|[{mark}]\d+|\d[eE][+-]\d+)",
        re.ASCII,
    ).fullmatch
    for mark, group in (".,", ",.")
}
_PLAIN_DECIMAL = re.compile(r"-?(?:0|[1-9]\d{0,17})\.\d{1,30}", re.ASCII).fullmatch
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,99}", re.ASCII).fullmatch
_POINT = {"."}


class Ambiguous(UnsuitedFile):
    """A cell has two readings. The message leaves out the file and the line."""

    row = b""


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that `cells` prove: 1,5 and 1.234,5 prove a comma, 1,234 nothing."""
    readings = (_readings(_minus_first(cell.strip())) for cell in cells)
    return {marks[0] for marks in readings if len(marks) == 1}


def identifier_reader(sample: Iterable[str]) -> Callable[[str], Any]:
    """For cells that are compared as text, where 1.10 is not 1.1.

    pandas writes a column of integers with gaps as 42.0, which is the key 42.
    """
    whole = all(_PLAIN_INTEGER(cell.strip().removesuffix(".0")) for cell in sample if cell.strip())

    def read(cell: str) -> Any:
        digits = cell.removesuffix(".0") if whole else cell
        return int(digits) if _PLAIN_INTEGER(digits) else cell

    return read


class CellReader:
    """Reads one column's cells, and learns its decimal mark from them."""

    def __init__(
        self, name: str, sample: Iterable[str], others: set[str], usual: str, note: Notify
    ) -> None:
        """`others` are the marks of the file's other columns; `usual` goes with its delimiter."""
        self._name = name
        self._marks = decimal_marks(sample)
        self._others = others
        self._usual = usual
        self._note = note

    def read(self, cell: str) -> Any:
        if _PLAIN_INTEGER(cell):
            return int(cell)
        if self._marks == _POINT and _PLAIN_DECIMAL(cell):
            return float(cell)
        text, cell = cell, _minus_first(cell)
        marks = _readings(cell)
        if not marks:
            return _BOOLEANS.get(text.lower(), text)
        if len(marks) == 1:
            self._marks.add(marks[0])
        elif "." in cell or "," in cell:
            marks = [self._decide(cell)]
        number = cell.translate(_TO_PYTHON[marks[0]])
        return int(number) if number.lstrip("+-").isdigit() else float(number)

    def _decide(self, cell: str) -> str:
        """The decimal mark for a cell like 1,234 or 1.234."""
        marks = self._marks or self._others or {self._usual}.intersection(cell)
        if not self._marks and self._usual == "." and "." in cell and "." in marks:
            marks = _POINT
        if len(marks) != 1:
            whole, fraction = re.split("[.,]", cell)
            raise Ambiguous(
                f"{shown(cell)} in column {shown(self._name)} could be {whole}{fraction} or"
                f" {whole}.{fraction}, and the other numbers don't tell which. Export the file"
                " with decimal points, commas between cells and no thousands separators."
            )
        (mark,) = marks
        if not self._marks and "," in (mark, cell[-4]):
            kind = "point" if mark == "." else "comma"
            self._note(f"{shown(cell)} in column {shown(self._name)}: assuming a decimal {kind}.")
        self._marks.add(mark)
        return mark


def _minus_first(cell: str) -> str:
    """Accounts write -3.25 as (3.25) or 3.25-."""
    if cell.startswith("(") and cell.endswith(")"):
        return "-" + cell[1:-1]
    return "-" + cell[:-1] if cell.endswith("-") else cell


def _readings(cell: str) -> list[str]:
    """The decimal marks with which `cell` is a number."""
    if len(cell) > _LONGEST_NUMBER:
        return []
    return [mark for mark, is_number in _NUMBER.items() if is_number(cell)]

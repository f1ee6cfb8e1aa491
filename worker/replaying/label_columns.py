"""The labels' own columns, which come back as they came."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from worker.base.values import spells_missing
from worker.replaying.arrow.meanings import Meanings
from worker.replaying.formats.source import Form, Verbatim
from worker.replaying.packed_rows import pack_notes
from worker.words.array import Words

_BOOLEANS = {"true": True, "false": False}
_LONGEST_NUMBER = 38


def _number(cell: str) -> Any:
    """None unless it prints back as written, so that the id 1.10 is not taken for 1.1."""
    try:
        number = msgspec.json.decode(cell) if len(cell) <= _LONGEST_NUMBER else None
    except msgspec.DecodeError:
        return None
    if type(number) not in (int, float):
        return None
    return number if cell in (repr(number), msgspec.json.encode(number).decode()) else None


def _boolean(cell: str) -> Any:
    return _BOOLEANS.get(cell.lower())


class LabelColumns:
    """Each has a number. Files that hold one name in different forms have a column each."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, Form], int] = {}
        # Of a column of CSV that has had a value: the ways in which all its cells can be read.
        self._readings: dict[int, list[Callable[[str], Any]]] = {}

    def notes(self, columns: Sequence[Verbatim], count: int) -> list[bytes]:
        """For each record, all its values."""
        numbers = [self.numbers.setdefault(each[:2], len(self.numbers)) for each in columns]
        for number, column in zip(numbers, columns, strict=True):
            if column.form == "cells" and self._readings.get(number) != []:
                self._narrow(number, set(column.values.listed()))
        return pack_notes(numbers, [each.values for each in columns], count)

    def values(self, number: int, words: Words, keeps_cells: bool) -> Words:
        """From a column's words as they came, its JSON values."""
        _, form = list(self.numbers)[number]
        if not isinstance(form, str):
            return Meanings().of(form, words)
        for read in () if keeps_cells else self._readings.get(number, ()):
            words.fill([cell and read(cell) for cell in words.listed()])
        return words

    def _narrow(self, number: int, cells: set[Any]) -> None:
        if filled := [cell for cell in cells if cell and not spells_missing(cell)]:
            readings = self._readings.get(number, [_number, _boolean])
            self._readings[number] = [x for x in readings if None not in map(x, filled)]

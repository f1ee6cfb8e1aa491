# cython: nonecheck=False
"""JSON records that are laid out like an earlier one, read without parsing them again.

A producer writes the same names in the same order every time. So a record is matched against the
text between the values of an earlier one, and only the wanted values become objects. Which value is
which field is learnt from the decoder, and any record that does not match is left to it.
"""

from __future__ import annotations

import re
from typing import Any

import cython
import msgspec
from cython import bint
from cython import longlong as i64

from worker.words.array import Words

# In a longer record, msgspec skips the unwanted text faster than a loop over bytes does.
LONGEST_RECORD = cython.declare(i64, 1024)
MISSES_BETWEEN_LESSONS = cython.declare(i64, 2000)
MOST_LAYOUTS = 4
LEAST_HITS = 200  # between two lessons, for a layout to be kept
KEY_SLOTS = cython.declare(i64, 4096)
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"(?P<name>\s*:)?|-?\d[\d.eE+-]*|true|false|null')


@cython.final
@cython.cclass
class Layout:
    """A record is `gap value gap ... value gap`, where a value is no object or array."""

    gaps: bytes
    values: i64
    steps: Words  # for each gap, its length and the field that the value after it fills, or -1
    absent: list[Any]  # the fields that no value fills
    hits: i64

    def __init__(self, gaps: list[bytes], numbers: tuple[Any, ...]) -> None:
        """`numbers` gives, for each field, which value it is."""
        self.gaps, self.values, self.hits = b"".join(gaps), len(gaps) - 1, 0
        self.steps = Words(2 * len(gaps))
        for index in range(len(gaps)):
            self.steps.at[2 * index] = len(gaps[index])
            self.steps.at[2 * index + 1] = numbers.index(index) if index in numbers else -1
        self.absent = [field for field, number in enumerate(numbers) if number is None]


@cython.final
@cython.cclass
class LayoutReader:
    """The methods that read a value give the place after it, or 0 to give up."""

    fields: list[Any]  # of the last record that matched
    layouts: list[Layout]
    decode: Any
    until_lesson: i64
    key_field: i64
    keys: list[Any]  # recent ones, by a hash. A text that is used again is found in dicts faster.

    def __init__(self, decode: Any, fields: list[Any], key_field: int) -> None:
        self.fields, self.layouts = fields, []
        self.decode, self.key_field, self.until_lesson = decode, key_field, 0
        self.keys = [None] * KEY_SLOTS

    @cython.ccall
    def read(self, record: bytes) -> bint:
        """Fills `fields`. If it gives False, they mean nothing."""
        if 0 < len(record) <= LONGEST_RECORD:
            for layout in self.layouts:
                if self.match(layout, record):
                    layout.hits += 1
                    return True
        return False

    @cython.ccall
    def missed(self, record: bytes) -> None:
        """Hears of a record that only the decoder could read, and learns from a few of them."""
        self.until_lesson -= 1
        if self.until_lesson < 0:
            self.until_lesson = MISSES_BETWEEN_LESSONS
            self.layouts = [layout for layout in self.layouts if layout.hits >= LEAST_HITS]
            for layout in self.layouts:
                layout.hits = 0
            if len(self.layouts) < MOST_LAYOUTS and len(record) <= LONGEST_RECORD:
                self.learn(record)

    def forget_keys(self) -> None:
        self.keys = [None] * KEY_SLOTS

    def learn(self, record: bytes) -> None:
        try:
            msgspec.json.decode(record)
        except (ValueError, msgspec.DecodeError):
            return  # only strict JSON is sure to be cut at its values
        gaps, start = [], 0
        for token in _TOKEN.finditer(record):
            if not token["name"]:
                gaps.append(record[start : token.start()])
                start = token.end()
        numbered = b"".join([gap + str(number).encode() for number, gap in enumerate(gaps)])
        numbers = self.decode(numbered + record[start:])
        found = [number for number in numbers if number is not None]
        if all(type(number) is int for number in found) and len(set(found)) == len(found):
            self.layouts.append(Layout([*gaps, record[start:]], numbers))

    @cython.cfunc
    def match(self, layout: Layout, record: bytes) -> bint:
        data: cython.p_const_uchar = record  # type: ignore[assignment]
        gaps: cython.p_const_uchar = layout.gaps  # type: ignore[assignment]
        size: i64 = len(record)
        # The last byte then belongs to no number, so reading one never runs past the end.
        if data[size - 1] != gaps[len(layout.gaps) - 1]:
            return False
        at: i64 = 0
        gap: i64 = 0
        for step in range(layout.values + 1):
            length, field = layout.steps.at[2 * step], layout.steps.at[2 * step + 1]
            if at + length + (step < layout.values) > size:
                return False
            for index in range(length):
                if data[at + index] != gaps[gap + index]:
                    return False
            at, gap = at + length, gap + length
            if step == layout.values:
                break
            if data[at] == ord('"'):
                at = self.read_text(record, at + 1, field)
            elif data[at] <= ord("9"):
                at = self.read_number(record, at, field)
            else:
                at = self.read_word(record, at, field)
            if not at:
                return False
        for field in layout.absent:
            self.fields[field] = None
        return at == size

    @cython.cfunc
    def read_text(self, record: bytes, start: i64, field: i64) -> i64:
        """Only ASCII with no escapes."""
        data: cython.p_const_uchar = record  # type: ignore[assignment]
        end, size = start, len(record)
        while end < size and data[end] != ord('"'):
            if not ord(" ") <= data[end] <= ord("~") or data[end] == ord("\\"):
                return 0
            end += 1
        if end == size:
            return 0
        if field >= 0 and field == self.key_field:
            self.fields[field] = self.key(record, start, end)
        elif field >= 0:
            self.fields[field] = record[start:end].decode("latin-1")
        return end + 1

    @cython.cfunc
    def key(self, record: bytes, start: i64, end: i64) -> str:
        data: cython.p_const_uchar = record  # type: ignore[assignment]
        slot: i64 = 0
        for index in range(start, end):
            slot = (slot * 111 + data[index]) & (KEY_SLOTS - 1)
        key: str | None = self.keys[slot]
        if key is not None and len(key) == end - start:
            for index in range(start, end):
                if ord(key[index - start]) != data[index]:
                    break
            else:
                return key
        key = self.keys[slot] = record[start:end].decode("latin-1")
        return key

    @cython.cfunc
    def read_number(self, record: bytes, start: i64, field: i64) -> i64:
        """Only up to 18 digits, and no exponent."""
        data: cython.p_const_uchar = record  # type: ignore[assignment]
        negative: bint = data[start] == ord("-")
        first = end = start + negative
        digits: i64 = 0
        point: i64 = 0
        while ord("0") <= data[end] <= ord("9") or (data[end] == ord(".") and not point):
            if data[end] == ord("."):
                point = end
            elif end - first >= 18 + (point > 0):
                return 0
            else:
                digits = 10 * digits + data[end] - ord("0")
            end += 1
        whole = (point or end) - first
        if not whole or (whole > 1 and data[first] == ord("0")) or point == end - 1:
            return 0
        if field < 0:
            return end
        if not point:
            self.fields[field] = -digits if negative else digits
        elif digits >> 53:
            return 0  # it would be rounded twice
        else:
            scale: float = -1.0 if negative else 1.0
            for _ in range(point + 1, end):
                scale *= 10
            self.fields[field] = digits / scale
        return end

    @cython.cfunc
    def read_word(self, record: bytes, start: i64, field: i64) -> i64:
        value: Any = None
        if record.startswith(b"true", start):
            value = True
        elif record.startswith(b"false", start):
            value = False
        elif not record.startswith(b"null", start):
            return 0
        if field >= 0:
            self.fields[field] = value
        return start + (5 if value is False else 4)

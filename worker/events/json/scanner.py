# cython: nonecheck=False
# mypy: allow-untyped-calls
"""JSON, checked from end to end in one pass, in which only the wanted values become words.

A function that reads something takes the place where it starts, and gives the place after it, or 0
to give up. Invariant: `data[end - 1]` is a closing brace. No run of digits, letters or spaces can
pass that, so only the end of a text or a container needs a check of the bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, final

import cython
import msgspec
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.base.values import MAX_DIGITS, splits
from worker.events.json.escapes import Unescaper
from worker.events.limits import MAX_DEPTH
from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import bytes_at, decimal_at, is_same, name_end, plain_end
from worker.words.array import Words
from worker.words.word import bool_word, float_word, int_word, word_of

NAME_SLOTS: Final = 64
EXACT_DIGITS: Final = 18  # so many fit an i64
DEEPEST = cython.declare(i64, MAX_DEPTH)
LONGEST_NUMBER = cython.declare(i64, MAX_DIGITS)
parse: Any = cython.declare(object, msgspec.json.Decoder().decode)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_space(data: p_const_uchar, at: i64) -> i64:
    while data[at] <= ord(" ") and data[at] in b" \t\r\n":
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_digits(data: p_const_uchar, start: i64) -> i64:
    at = start
    while ord("0") <= data[at] <= ord("9"):
        at += 1
    return at if at > start else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_number(data: p_const_uchar, start: i64) -> i64:
    at: i64 = start + (data[start] == ord("-"))
    at = at + 1 if data[at] == ord("0") else skip_digits(data, at)
    if at and data[at] == ord("."):
        at = skip_digits(data, at + 1)
    if at and data[at] in b"eE":
        at = skip_digits(data, at + 2 if data[at + 1] in b"+-" else at + 1)
    return at if at - start <= LONGEST_NUMBER else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_word(data: p_const_uchar, start: i64) -> i64:
    word: p_const_uchar = b"null"  # type: ignore[assignment]
    size: i64 = 4
    if data[start] == ord("t"):
        word = b"true"  # type: ignore[assignment]
    elif data[start] == ord("f"):
        word, size = b"false", 5  # type: ignore[assignment]
    for index in range(size):
        if data[start + index] != word[index]:
            return 0
    return start + size


@cython.cfunc
@cython.exceptval(check=False)
def skip_escaped(data: p_const_uchar, at: i64, end: i64) -> i64:
    while at < end and data[at] == ord("\\"):
        if data[at + 1] == ord("u"):
            for place in range(at + 2, at + 6):
                if data[place] not in b"0123456789abcdefABCDEF":
                    return 0
            at += 4
        elif data[at + 1] not in b'"\\/bfnrt':
            return 0
        at += 2
        if data[at] != ord("\\"):
            at = plain_end(data, at, end)
    return at + 1 if at < end and data[at] == ord('"') else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def finish_text(data: p_const_uchar, at: i64, end: i64) -> i64:
    """From where its plain start ends. Text that is not read need not be UTF-8."""
    return at + 1 if at < end and data[at] == ord('"') else skip_escaped(data, at, end)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_colon(data: p_const_uchar, at: i64) -> i64:
    if data[at] != ord(":"):
        at = skip_space(data, at)
    return skip_space(data, at + 1) if data[at] == ord(":") else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def skip_value(data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
    """`depth` containers are open around it, so it can't end the record."""
    first = data[at]
    if first == ord('"'):
        return finish_text(data, plain_end(data, at + 1, end), end)
    if first <= ord("9"):
        return skip_number(data, at)
    if first == ord("{"):
        at = skip_object(data, at, end, depth + 1)
    elif first == ord("["):
        at = skip_array(data, at, end, depth + 1)
    else:
        return skip_word(data, at)
    return at if at < end else 0


@cython.cfunc
@cython.exceptval(check=False)
def skip_object(data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
    if depth > DEEPEST:
        return 0
    at = skip_space(data, at + 1)
    if data[at] == ord("}"):
        return at + 1
    while data[at] == ord('"'):
        at = finish_text(data, name_end(data, at + 1, end), end)
        at = skip_colon(data, at) if at else 0
        at = skip_value(data, at, end, depth) if at else 0
        if not at:
            return 0
        at = skip_space(data, at)
        if data[at] != ord(","):
            return at + 1 if data[at] == ord("}") else 0
        at = skip_space(data, at + 1)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def skip_array(data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
    if depth > DEEPEST:
        return 0
    at = skip_space(data, at + 1)
    if data[at] == ord("]"):
        return at + 1
    while True:
        at = skip_value(data, at, end, depth)
        if not at:
            return 0
        at = skip_space(data, at)
        if data[at] != ord(","):
            return at + 1 if data[at] == ord("]") else 0
        at = skip_space(data, at + 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def slot_of(data: p_const_uchar, at: i64, end: i64) -> i64:
    return (5 * (end - at) + 3 * data[at] + data[end - 1]) & (NAME_SLOTS - 1) if at < end else 0


@cython.final
@cython.cclass
class WantedName:
    """A name whose value is read, or holds wanted names, or both."""

    text: bytes
    field: i64  # or -1
    inner: list[Any] | None  # by slot
    other: WantedName | None  # the next in its own slot
    seen: i64

    def __init__(self, text: bytes, other: WantedName | None) -> None:
        self.text, self.other, self.field, self.inner, self.seen = text, other, -1, None, 0

    @cython.cfunc
    def find(self, data: p_const_uchar, at: i64, end: i64) -> WantedName | None:
        name: WantedName | None = self.inner[slot_of(data, at, end)]  # type: ignore[index]
        while name is not None and not is_same(data, at, end, name.text):
            name = name.other
        return name

    @cython.cfunc
    def add(self, text: bytes) -> WantedName:
        data: p_const_uchar = text  # type: ignore[assignment]
        name, slot = self.find(data, 0, len(text)), slot_of(data, 0, len(text))
        if name is None:
            name = self.inner[slot] = WantedName(text, self.inner[slot])  # type: ignore[index]
        return name


@cython.cclass
class JsonScanner(Scanner):
    """It gives up on a record that offers two values for a field, and leaves the choice."""

    root: WantedName
    is_able: bint
    filled: Words  # for each path, the serial of the last record that had it
    unescaped: Unescaper

    def __init__(self, paths: Sequence[str], fields: Words) -> None:
        Scanner.__init__(self, fields, len(paths))
        self.unescaped = Unescaper()
        self.root, self.filled = WantedName(b"", None), Words(len(paths))
        self.root.inner = [None] * NAME_SLOTS
        texts = [path.encode(errors="replace") for path in paths]
        self.is_able = [text.decode() for text in texts] == list(dict.fromkeys(paths))
        levels: dict[str, Any] = {"": self.root.inner}
        for field, path in enumerate(paths if self.is_able else ()):
            self.add_path(field, path, levels)

    @final
    @cython.cfunc
    def add_path(self, field: i64, path: str, levels: dict[str, Any]) -> None:
        """`levels` has the names that are wanted after each start of a path, such as "a.b.".

        Every chain of names that spells that start leads to the same list of them.
        """
        level = WantedName(b"", None)
        for _, left in (("", path), *splits(path)):
            start = path[: len(path) - len(left)]
            level.inner = levels.setdefault(start, [None] * NAME_SLOTS)
            level.add(left.encode()).field = field
            for name, _ in splits(left):
                inner = levels.setdefault(f"{start}{name}.", [None] * NAME_SLOTS)
                level.add(name.encode()).inner = inner

    @cython.cfunc
    def scan(self, data: p_const_uchar, size: i64) -> bint:
        return self.scan_from(data, 0, size)

    @final
    @cython.cfunc
    def scan_from(self, data: p_const_uchar, start: i64, size: i64) -> bint:
        end = size
        while end > start and data[end - 1] in b" \t\r\n":
            end -= 1
        if not (
            end > start and data[end - 1] == ord("}") and size <= self.longest and self.is_able
        ):
            return False
        self.serial += 1
        at = skip_space(data, start)
        if data[at] != ord("{") or self.read_object(self.root, data, at, end, 1) != end:
            return False
        for field in range(self.filled.size):
            if self.filled.at[field] != self.serial:
                self.set(field, 0)
        return True

    @final
    @cython.cfunc
    def read_object(
        self, level: WantedName, data: p_const_uchar, at: i64, end: i64, depth: i64
    ) -> i64:
        if depth > DEEPEST:
            return 0
        at = skip_space(data, at + 1)
        if data[at] == ord("}"):
            return at + 1
        while data[at] == ord('"'):
            start, at = at, name_end(data, at + 1, end)
            if at < end and data[at] == ord('"'):
                name, at = level.find(data, start + 1, at), at + 1
            else:
                at = skip_escaped(data, at, end)
                if not (at and self.unescaped.read(data, start + 1, at - 1)):
                    return 0
                name = level.find(self.unescaped._start, 0, self.unescaped.size)
            at = skip_colon(data, at)
            if at and name is None:
                at = skip_value(data, at, end, depth)
            elif at and name is not None:
                at = self.read_member(name, data, at, end, depth)
            if not at:
                return 0
            at = skip_space(data, at)
            if data[at] != ord(","):
                return at + 1 if data[at] == ord("}") else 0
            at = skip_space(data, at + 1)
        return 0

    @final
    @cython.cfunc
    def read_member(
        self, name: WantedName, data: p_const_uchar, start: i64, end: i64, depth: i64
    ) -> i64:
        field, first = name.field, data[start]
        if name.seen == self.serial or (field >= 0 and self.filled.at[field] == self.serial):
            return 0
        name.seen = self.serial
        if field >= 0:
            self.filled.at[field] = self.serial
            if first == ord('"'):
                at = plain_end(data, start + 1, end)
                if at < end and data[at] == ord('"'):
                    return at + 1 if self.put_text(field, data, start + 1, at) else 0
            elif first <= ord("9"):
                at = self.read_short_number(field, data, start)
                if at:
                    return at
        if first == ord("{") and name.inner is not None:
            at = self.read_object(name, data, start, end, depth + 1)
        else:
            at = skip_value(data, start, end, depth)
        if not 0 < at < end:
            return 0
        return at if field < 0 or self.put_value(field, data, start, at) else 0

    @final
    @cython.cfunc
    def read_short_number(self, field: i64, data: p_const_uchar, start: i64) -> i64:
        """Only one that has no exponent, and that a single division rounds rightly."""
        is_negative: bint = data[start] == ord("-")
        first: i64 = start + is_negative
        at = first
        digits: i64 = 0
        while ord("0") <= data[at] <= ord("9") and at - first <= EXACT_DIGITS:
            digits, at = 10 * digits + (data[at] - ord("0")), at + 1
        if not 0 < at - first <= (1 if data[first] == ord("0") else EXACT_DIGITS):
            return 0
        if data[at] not in b".eE":
            self.set(field, int_word(-digits if is_negative else digits))
            return at
        if data[at] != ord("."):
            return 0
        scale: float = -1.0 if is_negative else 1.0
        point, at = at, at + 1
        while ord("0") <= data[at] <= ord("9") and at - first <= EXACT_DIGITS:
            digits, scale, at = 10 * digits + (data[at] - ord("0")), 10 * scale, at + 1
        if at == point + 1 or data[at] in b"0123456789eE" or digits >> 53:
            return 0
        self.set(field, float_word(digits / scale))
        return at

    @final
    @cython.cfunc
    def put_value(self, field: i64, data: p_const_uchar, at: i64, end: i64) -> bint:
        """Any value whose syntax has been checked. What msgspec accepts, it reads as json does."""
        if data[at] in b"tfn":
            self.set(field, 0 if data[at] == ord("n") else bool_word(data[at] == ord("t")))
        elif data[at] == ord('"'):
            if not self.unescaped.read(data, at + 1, end - 1):
                return False
            self.set(field, self.unescaped.take_word())
        elif data[at] <= ord("9"):
            return self.put_number(field, data, at, end)
        else:
            return self.put_parsed(field, data, at, end)
        return True

    @final
    @cython.cfunc
    def put_number(self, field: i64, data: p_const_uchar, at: i64, end: i64) -> bint:
        is_whole: bint = skip_digits(data, at + (data[at] == ord("-"))) == end
        if is_whole and end - at == EXACT_DIGITS + 1 and ord("0") < data[at] < ord("9"):
            whole: i64 = 0  # such as a time in nanoseconds
            for place in range(at, end):
                whole = 10 * whole + (data[place] - ord("0"))
            self.set(field, int_word(whole))
            return True
        if is_whole:
            return self.put_parsed(field, data, at, end)
        number = decimal_at(data, at)
        self.set(field, float_word(number))
        return number - number == 0

    @final
    @cython.cfunc
    def put_parsed(self, field: i64, data: p_const_uchar, at: i64, end: i64) -> bint:
        try:
            self.set(field, word_of(parse(bytes_at(data, at, end))))
        except (ValueError, msgspec.DecodeError):
            return False
        return True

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

from worker.base.values import MAX_DIGITS
from worker.events.json.escapes import Unescaper
from worker.events.json.names import (
    FIELD,
    GUESS_WORDS,
    GUESSED_NAME,
    GUESSES,
    INNER,
    SEEN,
    WantedNames,
)
from worker.events.limits import MAX_DEPTH
from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import (
    add_digits,
    bytes_at,
    decimal_at,
    make_pattern,
    name_end,
    pattern_end,
    plain_end,
)
from worker.words.array import Words
from worker.words.word import bool_word, float_word, int_word, text_word, word_of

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


@cython.cclass
class JsonScanner(Scanner):
    """It gives up on a record that offers two values for a field, and leaves the choice."""

    names: WantedNames
    is_able: bint
    filled: Words  # for each path, the serial of the last record that had it
    unescaped: Unescaper
    digits: Words  # of the number in hand

    def __init__(self, paths: Sequence[str], fields: Words) -> None:
        Scanner.__init__(self, fields, len(paths))
        self.filled, self.unescaped, self.digits = Words(len(paths)), Unescaper(), Words(1)
        texts = [path.encode(errors="replace") for path in paths]
        self.is_able = [text.decode() for text in texts] == list(dict.fromkeys(paths))
        self.names = WantedNames(paths if self.is_able else ())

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
        if data[at] != ord("{") or self.read_object(0, data, at, end, 1) != end:
            return False
        for field in range(self.filled.size):
            if self.filled.at[field] != self.serial:
                self.set(field, 0)
        return True

    @final
    @cython.cfunc
    def read_object(self, level: i64, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if depth > DEEPEST:
            return 0
        at = skip_space(data, at + 1)
        if data[at] == ord("}"):
            return at + 1
        guesses = self.names.guesses.at
        guess: i64 = level * GUESSES * GUESS_WORDS
        last: i64 = guess + (GUESSES - 1) * GUESS_WORDS
        while True:
            start = pattern_end(guesses, guess, data, at, end)
            if not start or data[start] <= ord(" "):
                start = self.read_name(level, guess, data, at, end)
                if not start:
                    return 0
            if guesses[guess + GUESSED_NAME] < 0:
                at = skip_value(data, start, end, depth)
            else:
                at = self.read_member(guesses[guess + GUESSED_NAME], data, start, end, depth)
            if not at:
                return 0
            if data[at] != ord(","):
                at = skip_space(data, at)
                if data[at] != ord(","):
                    return at + 1 if data[at] == ord("}") else 0
            at, guess = skip_space(data, at + 1), min(guess + GUESS_WORDS, last)

    @final
    @cython.cfunc
    def read_name(self, level: i64, guess: i64, data: p_const_uchar, start: i64, end: i64) -> i64:
        """Up to its value. It becomes the guess at that place."""
        if data[start] != ord('"'):
            return 0
        at = name_end(data, start + 1, end)
        if at < end and data[at] == ord('"'):
            name, at = self.names.find(level, data, start + 1, at), at + 1
        else:
            at = skip_escaped(data, at, end)
            if not (at and self.unescaped.read(data, start + 1, at - 1)):
                return 0
            name = self.names.find(level, self.unescaped._start, 0, self.unescaped.size)
        at = skip_colon(data, at)
        if at:
            make_pattern(self.names.guesses.at, guess, data, start, at)
            self.names.guesses.at[guess + GUESSED_NAME] = name
        return at

    @final
    @cython.cfunc
    def read_member(self, name: i64, data: p_const_uchar, start: i64, end: i64, depth: i64) -> i64:
        words, first = self.names.words.at, data[start]
        field = words[name + FIELD]
        if words[name + SEEN] == self.serial:
            return 0
        words[name + SEEN] = self.serial
        if field >= 0:
            if self.filled.at[field] == self.serial:
                return 0
            self.filled.at[field] = self.serial
            if first == ord('"'):
                at = plain_end(data, start + 1, end)
                if at < end and data[at] == ord('"'):
                    text = text_word(data, start + 1, at)
                    self.set(field, text)
                    return at + 1 if text else 0
            elif first <= ord("9"):
                at = self.read_short_number(field, data, start, end)
                if at:
                    return at
        if first == ord("{") and words[name + INNER] >= 0:
            at = self.read_object(words[name + INNER], data, start, end, depth + 1)
        else:
            at = skip_value(data, start, end, depth)
        if not 0 < at < end:
            return 0
        return at if field < 0 or self.put_value(field, data, start, at) else 0

    @final
    @cython.cfunc
    def read_short_number(self, field: i64, data: p_const_uchar, start: i64, end: i64) -> i64:
        """Only one that has no exponent, and that a single division rounds rightly."""
        is_negative: bint = data[start] == ord("-")
        first: i64 = start + is_negative
        digits = self.digits.at
        digits[0] = 0
        point = add_digits(data, first, end, digits)
        if not 0 < point - first <= (1 if data[first] == ord("0") else EXACT_DIGITS):
            return 0
        if data[point] not in b".eE":
            self.set(field, int_word(-digits[0] if is_negative else digits[0]))
            return point
        at = add_digits(data, point + 1, end, digits) if data[point] == ord(".") else 0
        if not point + 1 < at <= first + EXACT_DIGITS or data[at] in b"eE" or digits[0] >> 53:
            return 0
        scale: float = -1.0 if is_negative else 1.0
        for _ in range(at - point - 1):
            scale *= 10
        self.set(field, float_word(digits[0] / scale))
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
            self.digits.at[0] = 0  # such as a time in nanoseconds
            add_digits(data, at, end, self.digits.at)
            self.set(field, int_word(self.digits.at[0]))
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

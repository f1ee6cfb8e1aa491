# cython: nonecheck=False
"""Shortcuts for the functions of texts. They work on UTF-8."""

from __future__ import annotations

from typing import Any, Final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.expressions import functions
from worker.expressions.calls import Call, Shortcut
from worker.expressions.scope import Scope
from worker.expressions.terms import Term
from worker.words.array import Words
from worker.words.buffer import Buffer
from worker.words.texts import spelled
from worker.words.word import (
    Block,
    Word,
    bool_word,
    int_of,
    int_word,
    is_int,
    is_text,
    put,
    share,
    text_bytes,
    text_size,
    text_word,
)

NOT_ASCII: Final = 0x80
LONGEST_SOUGHT: Final = 64  # bytes; the search takes time in proportion

PIECE_COST = cython.declare(i64, functions.PIECE_COST)
SPARE = cython.declare(Words, Words(1))
OTHER_SPARE = cython.declare(Words, Words(1))


@cython.cfunc
def count_characters(text: Word) -> i64:
    data = text_bytes(text, SPARE.at)
    count: i64 = 0
    for at in range(text_size(text)):
        count += data[at] & 0xC0 != 0x80
    return count


@cython.cfunc
def find(part: Word, text: Word, first: i64, last: i64) -> i64:
    """The earliest byte from `first` to `last` at which it starts, or -1."""
    sought, data = text_bytes(part, SPARE.at), text_bytes(text, OTHER_SPARE.at)
    size = text_size(part)
    for start in range(max(first, 0), min(last, text_size(text) - size) + 1):
        same: i64 = 0
        while same < size and data[start + same] == sought[same]:
            same += 1
        if same == size:
            return start
    return -1


@cython.cfunc
@cython.inline
def is_space(data: p_const_uchar, at: i64) -> bint:
    """As `str.strip` has it, within ASCII."""
    return ord("\t") <= data[at] <= ord("\r") or 0x1C <= data[at] <= ord(" ")


@cython.cclass
class OfTexts(Shortcut):
    """It reads integers as text too. By itself, it is `text`."""

    _texts: Words
    _buffer: Buffer

    def __init__(self, name: str, function: Any, scope: Scope, parts: list[Term]) -> None:
        super().__init__(name, function, scope, parts)
        self._texts, self._buffer = Words(len(parts), True), Buffer()

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        for index in range(self.count):
            if is_int(arguments[index]):
                put(self._texts.at, index, spelled(arguments[index]))
                arguments[index] = self._texts.at[index]
            elif not is_text(arguments[index]):
                return 0
        return self.of_texts(arguments)

    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        return share(texts[0])


@cython.cclass
class Length(OfTexts):
    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        return int_word(count_characters(texts[0]))


@cython.cclass
class Concat(OfTexts):
    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        length: i64 = 0
        for index in range(self.count):
            length += count_characters(texts[index])
        self.scope.check_length(length)
        self.scope.spend(length)
        for index in range(self.count):
            self._buffer.copy_word(texts[index])
        return self._buffer.take_word()


@cython.cclass
class Cased(OfTexts):
    """`lower` and `upper`, of ASCII."""

    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        if count_characters(texts[0]) < text_size(texts[0]):
            return 0
        data = text_bytes(texts[0], SPARE.at)
        first: i64 = ord("A") if self.name == "lower" else ord("a")
        for at in range(text_size(texts[0])):
            self._buffer.add_byte(data[at] ^ 0x20 if first <= data[at] < first + 26 else data[at])
        return self._buffer.take_word()


@cython.cclass
class Stripped(OfTexts):
    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        data, end = text_bytes(texts[0], SPARE.at), text_size(texts[0])
        start: i64 = 0
        while start < end and is_space(data, start):
            start += 1
        while start < end and is_space(data, end - 1):
            end -= 1
        if start < end and (data[start] | data[end - 1]) & NOT_ASCII:
            return 0  # Unicode has more kinds of space
        return text_word(data, start, end)


@cython.cclass
class Affix(OfTexts):
    """`startswith` and `endswith`."""

    def __init__(self, name: str, function: Any, scope: Scope, parts: list[Term]) -> None:
        super().__init__(name, function, scope, parts)
        self.if_null = bool_word(False)

    @cython.cfunc
    def of_texts(self, texts: Block) -> Word:
        at: i64 = text_size(texts[0]) - text_size(texts[1]) if self.name == "endswith" else 0
        return bool_word(find(texts[1], texts[0], at, at) >= 0)


@cython.cclass
class Sliced(Shortcut):
    """`x[start:end]`, of ASCII."""

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        text, last = arguments[0], arguments[self.count - 1]
        if not (is_text(text) and is_int(arguments[1]) and is_int(last)):
            return 0
        size = text_size(text)
        if count_characters(text) < size:
            return 0
        start: i64 = int_of(arguments[1])
        end: i64 = int_of(last) if self.count > 2 else size
        start = max(start + size, 0) if start < 0 else min(start, size)
        end = end + size if end < 0 else min(end, size)
        return text_word(text_bytes(text, SPARE.at), start, max(start, end))


@cython.cclass
class SplitPiece(Shortcut):
    """`split(text, mark)[which]`, which needs no list."""

    _starts: Words  # of the pieces

    def __init__(self, scope: Scope, parts: list[Term]) -> None:
        super().__init__("split", functions.piece, scope, parts)
        self._starts = Words()

    @cython.cfunc
    def of_words(self, arguments: Block) -> Word:
        text, mark = arguments[0], arguments[1]
        if not (is_text(text) and is_text(mark) and is_int(arguments[2])):
            return 0
        size, step, starts = text_size(text), text_size(mark), self._starts
        if not 0 < step <= LONGEST_SOUGHT:
            return 0
        starts.size = 0
        at: i64 = 0
        while at >= 0:
            starts.append(at + step if starts.size else 0)
            at = find(mark, text, starts.at[starts.size - 1], size)
        count, which = starts.size, int_of(arguments[2])
        if not -count <= which < count:
            return 0
        self.scope.spend(count_characters(text) + PIECE_COST * (count - 1))
        which %= count
        end: i64 = starts.at[which + 1] - step if which + 1 < count else size
        return text_word(text_bytes(text, SPARE.at), starts.at[which], end)


@cython.cclass
class Contained(Call):
    """`in` what is not a list of literals."""

    @cython.cfunc
    def result(self, arguments: Block) -> Word:
        item, container = arguments[0], arguments[1]
        if not container or (is_text(container) and not item):
            return bool_word(False)
        if is_text(container) and is_text(item) and text_size(item) <= LONGEST_SOUGHT:
            return bool_word(find(item, container, 0, text_size(container)) >= 0)
        return Call.result(self, arguments)

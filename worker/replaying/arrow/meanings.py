# cython: nonecheck=False
"""Stored values as the JSON values that they stand for, which is how a pipeline reads them."""

from __future__ import annotations

import struct
from typing import Any, Final
from uuid import UUID

import cython
from cython import bint
from cython import longlong as i64

from worker.base.errors import Rejected
from worker.base.route import Route
from worker.base.values import scaled_number, splits
from worker.events.decoder import key_text
from worker.events.json.decoder import JsonDecoder
from worker.events.paths import WHOLE
from worker.expressions.operators import text_of
from worker.replaying.arrow.nesting import column_of, items_in, member_in, with_items
from worker.replaying.arrow.reading import ArrowColumn
from worker.replaying.arrow.times import DAY_SECONDS, TimeText
from worker.replaying.arrow.types import LISTS
from worker.words.array import Words
from worker.words.word import (
    Word,
    float_of,
    float_word,
    int_of,
    int_word,
    is_exact,
    is_int,
    is_text,
    put,
    share,
    value_of,
    word_of,
)

_PER_SECOND = {"s": 1, "m": 10**3, "u": 10**6, "n": 10**9}
MOST_SCALE: Final = 18  # for which a power of ten fits a word, and is an exact float


@cython.final
@cython.cclass
class Meanings:
    as_avro: bint  # whether times are read as from a topic of Avro or Protobuf
    text: TimeText
    json: Any

    def __init__(self, as_avro: bool = False) -> None:
        self.as_avro, self.text, self.json = as_avro, TimeText(), JsonDecoder([WHOLE])

    @cython.ccall
    def at(self, column: ArrowColumn, path: str, start: i64, count: i64) -> Words:
        """What `pick` finds in each value. A struct's other fields are not read."""
        kind, found = column.kind, Words(count, True)
        if kind.format != "+s":
            if kind.format == "+m" or kind.extension == "arrow.json":
                route, values = Route(path), self.of(kind, column.stored(start, count))
                for index in range(count):
                    found.at[index] = word_of(route.follow(value_of(values.at[index])))
            return found
        names, first = [name for name, _ in kind.fields], column.child_start(start)
        for name, rest in ((path, WHOLE), *splits(path)):
            if name in names:
                child: ArrowColumn = column.children[names.index(name)]
                if rest:
                    values = self.at(child, rest, first, count)
                else:
                    values = self.of(child.kind, child.stored(first, count))
                for index in range(count):
                    found.at[index] = found.at[index] or share(values.at[index])
        column.clear_nulls(found, start)
        return found

    @cython.ccall
    def of(self, kind: Any, words: Words) -> Words:
        """It uses the words up."""
        kind = kind.values or kind
        family = kind.family
        if family == "+s":
            return self.objects(kind, words)
        if family == "+m":
            return self.maps(kind, words)
        if family in LISTS:
            return with_items(words, self.of(kind.item, items_in(words)))
        if family == "d":
            self.decimals(words, int(kind.parameters[1]))
        elif family in ("e", "f"):
            for index in range(words.size):
                if words.at[index]:
                    put(words.at, index, float_word(as_printed(float_of(words.at[index]), family)))
        elif family.startswith(("ts", "td", "tt")):
            self.times(kind, words)
        elif family == "tin" or kind.extension in ("arrow.json", "arrow.uuid", "arrow.bool8"):
            words.fill([x if x is None else self.rare(kind, x) for x in words.listed()])
        elif not (kind.integer_bytes or family in ("b", "g")):
            for index in range(words.size):
                if words.at[index] and not is_text(words.at[index]):
                    value = value_of(words.at[index])
                    put(words.at, index, word_of(value if type(value) is str else key_text(value)))
        return words

    @cython.cfunc
    def objects(self, kind: Any, words: Words) -> Words:
        made: list[Any] = [{} if each is not None else None for each in words.listed()]
        for number, (name, inner) in enumerate(kind.fields):
            members = self.of(inner, member_in(words, number)).listed()
            for own, member in zip(made, members, strict=True):
                if own is not None:
                    own[name] = member
        return column_of(made)

    @cython.cfunc
    def maps(self, kind: Any, words: Words) -> Words:
        entries = items_in(words)
        keys = self.of(kind.item.fields[0][1], member_in(entries, 0)).listed()
        values = self.of(kind.item.fields[1][1], member_in(entries, 1)).listed()
        names = [text_of(key) or str(key) for key in keys]
        made = with_items(words, column_of(list(zip(names, values, strict=True)))).listed()
        return column_of([None if pairs is None else dict(pairs) for pairs in made])

    @cython.cfunc
    def decimals(self, words: Words, scale: i64) -> None:
        unit: i64 = 1
        for _ in range(min(scale, MOST_SCALE)):
            unit *= 10
        for index in range(words.size):
            word = words.at[index]
            if is_exact(word) and 0 <= scale <= MOST_SCALE:
                number = int_of(word)
                made = float_word(number / unit) if number % unit else int_word(number // unit)
                put(words.at, index, made)
            elif word:
                unscaled = value_of(word).to_bytes(32, signed=True)
                put(words.at, index, word_of(scaled_number(unscaled, scale)))

    @cython.cfunc
    def times(self, kind: Any, words: Words) -> None:
        is_date: bint = kind.format.startswith("td")
        is_clock: bint = kind.format.startswith("tt")
        is_utc: bint = bool(kind.parameters[0])
        per_second: i64 = _PER_SECOND.get(kind.format[2], 0)
        made: Word
        for index in range(words.size):
            word = words.at[index]
            ticks = int_of(word)
            if not is_int(word):
                made = 0
            elif is_date:
                made = self.text.date(ticks // (per_second * DAY_SECONDS or 1))
            elif is_clock:
                made = self.text.clock(ticks, per_second)
            elif self.as_avro:
                ms = ticks // (per_second // 1000) if per_second > 1 else 1000 * ticks
                made = int_word(ms) if is_utc else self.text.avro_moment(ms)
            else:
                made = self.text.moment(ticks, per_second, is_utc)
            if word:
                put(words.at, index, made or self.far_time(word, per_second, is_utc))

    @cython.cfunc
    def far_time(self, word: Word, per_second: i64, is_utc: bint) -> Word:
        """Nanoseconds pass 63 bits in the year 2116. The text of any other is no usable time."""
        ticks = value_of(word)
        if per_second == _PER_SECOND["n"] and abs(ticks) < 2**63 - 1:
            return self.text.moment(ticks // 1000, per_second // 1000, is_utc)
        return word_of("infinity" if ticks > 0 else "-infinity")

    @cython.cfunc
    def rare(self, kind: Any, value: Any) -> Any:
        if kind.family == "tin":
            months, days, ns = struct.unpack("<iiq", value.to_bytes(16, "little", signed=True))
            return {"months": months, "days": days, "milliseconds": ns // 10**6}
        if kind.extension == "arrow.bool8":
            return value != 0
        data = value.encode() if type(value) is str else value
        if kind.extension == "arrow.uuid":
            return str(UUID(bytes=data))
        try:
            return self.json.tree(data)
        except Rejected:
            return key_text(data)


@cython.cfunc
def as_printed(number: float, format: str) -> float:
    """The shortest decimal that gives that narrow float: 0.1, and not 0.10000000149."""
    if cython.compiled and format == "f" and 1e-9 < abs(number) < 1e7:
        scale: float = 1
        while True:  # its powers of ten are exact, so the quotient is the decimal's nearest float
            whole: i64 = cython.cast(i64, number * scale + (0.5 if number > 0 else -0.5))
            whole -= (whole & 1) * (abs(whole - number * scale) == 0.5) * (1 if number > 0 else -1)
            if cython.cast(cython.float, whole / scale) == number:
                return whole / scale
            scale *= 10
    stored = struct.pack(format, number)
    for digits in range(1, 10):
        printed = float(format_number(number, digits))
        try:
            if struct.pack(format, printed) == stored:
                return printed
        except OverflowError:  # rounded up, past the greatest
            continue
    return number


def format_number(number: Any, digits: Any) -> str:
    return f"{number:.{digits}g}"

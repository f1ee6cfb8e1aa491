"""Reads the facts of a record that a pipeline's expressions name."""

from __future__ import annotations

from typing import Final

import cython
from cython import longlong as i64

from worker.engine.intake.keying import KeyReader
from worker.engine.messages import Place
from worker.engine.records import UNSTAMPED, Record
from worker.events.decoder import key_text
from worker.expressions.facts import HEADERS, RECORD_KEY, TIMESTAMP, header_in
from worker.words.array import Words
from worker.words.word import Word, int_word, share, word_of

# What a fact is read from.
ITS_PLACE: Final = 0
ITS_OFFSET: Final = 1
ITS_TIMESTAMP: Final = 2
ITS_KEY: Final = 3
ITS_HEADERS: Final = 4


@cython.final
@cython.cclass
class Fact:
    source: i64
    header: str | None  # if it is just one of them
    place: Words  # the topic or the partition
    keys: KeyReader

    def __init__(self, name: str, place: Place, keys: KeyReader) -> None:
        sources = {"$topic": ITS_PLACE, "$partition": ITS_PLACE, "$offset": ITS_OFFSET}
        sources |= {TIMESTAMP: ITS_TIMESTAMP, RECORD_KEY: ITS_KEY, HEADERS: ITS_HEADERS}
        self.header, self.keys, self.place = header_in(name), keys, Words(1, True)
        self.source = sources[name] if self.header is None else ITS_HEADERS
        self.place.fill([place[0] if name == "$topic" else place[1]])

    @cython.cfunc
    def read(self, record: Record) -> Word:
        """It makes the word."""
        if self.source == ITS_PLACE:
            return share(self.place.at[0])
        if self.source == ITS_OFFSET:
            return int_word(record.offset)
        if self.source == ITS_TIMESTAMP:
            return 0 if record._timestamp == UNSTAMPED else int_word(record._timestamp)
        if self.source == ITS_KEY:
            return self.keys.key_fact(record)
        return word_of(all_headers(record) if self.header is None else _header(self.header, record))


def all_headers(record: Record) -> dict[str, str | None]:
    """Of those with one name, the last counts."""
    headers = record.headers() or ()
    return {name: None if value is None else key_text(value) for name, value in headers}


def _header(wanted: str, record: Record) -> str | None:
    for name, value in reversed(record.headers() or ()):
        if name == wanted:
            return None if value is None else key_text(value)
    return None

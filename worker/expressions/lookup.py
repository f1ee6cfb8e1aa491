# cython: nonecheck=False
"""The term `lookup(table, key)`."""

from __future__ import annotations

from typing import Any, final

import cython
from cython import longlong as i64

from worker.expressions import operators
from worker.expressions.calls import MEMO_ENTRIES, MEMO_TEXT
from worker.expressions.scope import Scope
from worker.expressions.terms import Making, Term
from worker.expressions.versions import Version
from worker.words.index import Index
from worker.words.word import Block, Word, is_int, is_text, text_size, value_of, word_of


@cython.cclass
class Lookup(Making):
    """A table holds plain entries, which never change, or else versions of them."""

    name: str
    table: dict[str, Any]
    key: Term
    event_time: Term | None  # for a record with no timestamp, unless this lookup feeds that time
    # The first keys that it meets, and by their ids, their texts. Entries are read afresh.
    known: Index
    texts: list[Any]

    def __init__(self, scope: Scope, name: str, key: Term) -> None:
        super().__init__(scope)
        self.name, self.table = name, scope.tables[name]
        self.key, self.event_time = key, None
        self.known, self.texts = Index(), []

    @cython.cfunc
    def value(self, values: Block) -> Word:
        return self.keep(word_of(self.entry(values)))

    @cython.cfunc
    def entry(self, values: Block) -> Any:
        found = self.table.get(self.text_of(self.key.value(values)))
        if type(found) is not Version:
            return found
        version: Version = found
        moment: i64 = self.scope.moment
        if moment < 0:  # which is how Kafka says that there is no timestamp
            time = None if self.event_time is None else value_of(self.event_time.value(values))
            if time is None:
                return version.entry
            moment = time
        if version.time > moment:
            version = version.as_of(moment)
            if version.time > moment:
                self.scope.note_early(self.name)
        return version.entry

    @final
    @cython.cfunc
    def text_of(self, key: Word) -> Any:
        if not (is_int(key) or (is_text(key) and text_size(key) <= MEMO_TEXT)):
            return operators.text_of(value_of(key)) if key else None
        id = self.known.find(key)
        if id >= 0:
            return self.texts[id]
        text = str(value_of(key))
        if self.known.used < MEMO_ENTRIES:
            self.texts.append(text)
            self.known.find_or_add(key)
        return text

# cython: nonecheck=False
"""The names that a JSON scanner looks for, and those that it expects next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import cython
from cython import longlong as i64
from cython import p_const_uchar

from worker.base.values import splits
from worker.words.array import Words, held
from worker.words.index import Index
from worker.words.word import let_go, text_word

# A *name* is wanted if its value is read, or holds wanted names, or both. It has these words.
FIELD: Final = 0  # or -1
INNER: Final = 1  # the level of the names in its value, or -1
SEEN: Final = 2  # the serial of the last record that had it
NAME_WORDS: Final = 3

# Records nearly always repeat the order of their names. So a *level* keeps, for each of an object's
# first members, a pattern of the text from its name's quote to its value, and then that name or -1.
GUESSED_NAME: Final = 4
GUESS_WORDS: Final = 5
GUESSES: Final = 48
SIZE_BITS: Final = 32


@cython.final
@cython.cclass
class WantedNames:
    """A name is known by its place in `words`. The record's own level is 0."""

    words: Words
    sizes: i64  # a bit for the size of each, which rules out most others
    guesses: Words  # of each level in turn
    by_text: list[Index]  # for each level; after the text comes its name

    def __init__(self, paths: Sequence[str]) -> None:
        self.words, self.guesses, self.by_text, self.sizes = Words(), Words(), [], 0
        levels: dict[str, Any] = {}
        self.level_of("", levels)
        for field, path in enumerate(paths):
            for _, left in (("", path), *splits(path)):
                start = path[: len(path) - len(left)]
                level = self.level_of(start, levels)
                self.note(level, left, FIELD, field)
                for name, _ in splits(left):
                    self.note(level, name, INNER, self.level_of(f"{start}{name}.", levels))

    @cython.cfunc
    def level_of(self, start: str, levels: dict[str, Any]) -> i64:
        """Of the names after a path's start, such as "a.b.", whichever chain of names spells it."""
        if start not in levels:
            levels[start] = len(self.by_text)
            self.by_text.append(Index())
            self.guesses.extend(GUESSES * GUESS_WORDS)
        level: i64 = levels[start]
        return level

    @cython.cfunc
    def note(self, level: i64, text: str, which: i64, number: i64) -> None:
        known, own = self.by_text[level], held(text)
        if known.find(own.at[0]) < 0:
            name, id = self.words.extend(NAME_WORDS), known.find_or_add(own.at[0])
            self.words.at[name + FIELD] = self.words.at[name + INNER] = -1
            known.entries.at[2 * id + 1] = name
        self.words.at[known.entries.at[2 * known.find(own.at[0]) + 1] + which] = number
        self.sizes |= cython.cast(i64, 1) << len(text.encode()) % SIZE_BITS

    @cython.cfunc
    def find(self, level: i64, data: p_const_uchar, at: i64, end: i64) -> i64:
        """-1 unless those bytes are a wanted name."""
        if not self.sizes >> (end - at) % SIZE_BITS & 1:
            return -1
        known, text = self.by_text[level], text_word(data, at, end)
        id = known.find(text)
        let_go(text)
        return -1 if id < 0 else known.entries.at[2 * id + 1]

# cython: nonecheck=False
"""One copy of each text that repeats."""

from __future__ import annotations

from typing import Final

import cython
from cython import longlong as i64

from worker.words.index import Index
from worker.words.word import Block, is_text, put, share, text_size

MOST_TEXTS = 100_000
SHORTEST: Final = 9  # in bytes; a shorter text lies in its word
LONGEST: Final = 64


@cython.final
@cython.cclass
class Repeats:
    """Events that share a text take less memory, and it stays in the processor's cache."""

    index: Index
    most: i64

    def __init__(self) -> None:
        self.index, self.most = Index(), MOST_TEXTS

    @cython.cfunc
    def unify(self, block: Block, at: i64) -> None:
        """Replaces a value by an equal one that it has seen."""
        if is_text(block[at]) and SHORTEST <= text_size(block[at]) <= LONGEST:
            if self.index.used >= self.most:
                self.index = Index()
            put(block, at, share(self.index.key(self.index.find_or_add(block[at]))))

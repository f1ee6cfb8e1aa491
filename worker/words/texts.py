# cython: nonecheck=False
"""The text that identifies a value, as a key or a distinct value, and that text's stored hash."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import cython
from cython import longlong as i64
from cython import ulonglong as u64
from xxhash import xxh3_64_intdigest

from worker.base.values import as_text
from worker.words.json_text import JsonText
from worker.words.word import Word, call_on_text, is_int, is_text, share, value_of, word_of


def _address_of_xxh3() -> int:
    """Of the function inside the xxhash package, which needs no objects; 0 if it is hidden."""
    library = ctypes.CDLL(sys.modules["xxhash._xxhash"].__file__)
    return ctypes.cast(getattr(library, "XXH3_64bits", 0), ctypes.c_void_p).value or 0


XXH3 = cython.declare(i64, _address_of_xxh3() if cython.compiled else 0)
DIGITS = cython.declare(JsonText, JsonText())
xxh3_of_bytes: Any = cython.declare(object, xxh3_64_intdigest)


@cython.cfunc
def spelled(word: Word) -> Word:
    """`as_text` for a word, which it makes. It raises Unusable."""
    if is_text(word):
        return share(word)
    if is_int(word) and cython.compiled:  # interpreted, another thread could come in between
        DIGITS.add(word)
        return DIGITS.take_word()
    return word_of(as_text(value_of(word)))


@cython.cfunc
def xxh3(text: Word) -> u64:
    """Of a text's UTF-8. It is part of the stored formats."""
    if XXH3 and is_text(text):
        return call_on_text(XXH3, text)
    digest: u64 = xxh3_of_bytes(value_of(text).encode())
    return digest

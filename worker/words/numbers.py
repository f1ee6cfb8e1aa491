# cython: nonecheck=False, cdivision=True
"""Numbers that come as plain text, or as booleans. `values.as_number` reads every other form."""

from __future__ import annotations

from typing import Final

import cython
from cython import longlong as i64

from worker.words.array import Words
from worker.words.word import (
    Word,
    float_word,
    int_word,
    is_bool,
    is_number,
    is_text,
    is_true_word,
    text_bytes,
    text_size,
)

SPARE = cython.declare(Words, Words(1))
LONGEST_PLAIN_NUMBER: Final = 22  # characters, so that its power of ten is an exact float
ROOM_FOR_A_DIGIT: Final = 2**62 // 10
# With digits below this, one division rounds rightly, and the next decimal has another float.
DISTINCT_DIGITS: Final = 2**52


@cython.cfunc
def number_in(word: Word) -> Word:
    """A number as it is, or else one that owns nothing. Empty, to give up."""
    if not is_text(word):
        return word if is_number(word) else int_word(is_true_word(word)) if is_bool(word) else 0
    data, size = text_bytes(word, SPARE.at), text_size(word)
    if not 0 < size <= LONGEST_PLAIN_NUMBER:
        return 0
    is_negative: i64 = data[0] == ord("-")
    digits: i64 = 0
    scale: float = 0.0  # until the point
    for at in range(is_negative, size):
        if ord("0") <= data[at] <= ord("9") and digits < ROOM_FOR_A_DIGIT:
            digits, scale = 10 * digits + (data[at] - ord("0")), 10 * scale
        elif data[at] == ord(".") and not scale:
            scale = -1.0 if is_negative else 1.0
        else:
            return 0
    if not ord("0") <= data[size - 1] <= ord("9"):
        return 0
    if scale:
        return float_word(digits / scale) if digits < DISTINCT_DIGITS else 0
    return int_word(-digits if is_negative else digits)

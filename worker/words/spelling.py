"""Numbers and texts into bytes, when interpreted. Compiled modules get the same from spelling.h.

Both may write up to 8 bytes past their result, so there must be room for those.
"""

import re
from typing import Any

from worker.words.word import Word, text_bytes


def spell_digits(into: Any, number: int) -> int:
    """Of a number that is not negative. Gives how many."""
    digits = b"%d" % number
    into[: len(digits)] = digits
    return len(digits)


def spell_plain(into: Any, text: Word) -> bool:
    """Copies its UTF-8. False if JSON would need an escape."""
    data = text_bytes(text, [])
    into[: len(data)] = data
    return not re.search(rb'["\\\x00-\x1f]', data)

"""Reading bytes in place, when interpreted. Compiled modules get the same from spans.h.

`data` is then a pointer, with no bounds check. No function reads at or past `end`, and one that
takes no `end` is for bytes that the caller has found to be there.
"""

import re
import struct
from typing import Any

_PLAIN = re.compile(rb'[^"\\\x00-\x1f]*')
_NUMBER = re.compile(rb"[-+.0-9eE]+")


def plain_end(data: Any, at: int, end: int) -> int:
    """The place of the first quote, backslash or control character, or else `end`."""
    return at + len(_PLAIN.findall(data, at, end)[0])


def name_end(data: Any, at: int, end: int) -> int:
    """The same, but quicker for a short text that stands there in most records."""
    return plain_end(data, at, end)


def is_same(data: Any, at: int, end: int, other: bytes) -> bool:
    return bool(data[at:end] == other)


def bytes_at(data: Any, at: int, end: int) -> bytes:
    return bytes(data[at:end])


def varint_end(data: Any, at: int, end: int) -> int:
    """The place after a varint of up to 64 bits, or 0 if there is none."""
    for place in range(at, min(end, at + 10)):
        if data[place] < (2 if place == at + 9 else 0x80):
            return place + 1
    return 0


def varint_at(data: Any, at: int, end: int) -> int:
    """Its 64 bits as a signed integer. `end` is from `varint_end`."""
    bits = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data[at:end]))
    return int(bits - (bits >> 63 << 64))


def integer_at(data: Any, at: int, width: int) -> int:
    """Signed and little-endian, of 4 or 8 bytes."""
    return int.from_bytes(data[at : at + width], "little", signed=True)


def real_at(data: Any, at: int, width: int) -> float:
    """A little-endian float of 4 or 8 bytes."""
    return float(struct.unpack_from("<f" if width == 4 else "<d", data, at)[0])


def decimal_at(data: Any, at: int) -> float:
    """The float nearest to a JSON number, which something else must follow."""
    return float(next(_NUMBER.finditer(data, at))[0])


def add_digits(data: Any, at: int, end: int, number: list[int]) -> int:
    """Appends a run of them to `number[0]`, which may wrap. Another byte must follow by `end`."""
    while ord("0") <= data[at] <= ord("9"):
        number[0], at = 10 * number[0] + data[at] - ord("0"), at + 1
    return at


def make_pattern(block: Any, place: int, data: Any, at: int, end: int) -> None:
    """Notes up to 24 bytes in four words. Those of more bytes, like zeroed ones, match nothing."""
    block[place] = bytes_at(data, at, end) if end - at <= 24 else 0


def pattern_end(block: Any, place: int, data: Any, at: int, end: int) -> int:
    """The place after those bytes, if they stand at `at` and more follow; or else 0."""
    after = at + len(block[place] or b"")
    return after if after < end and data[at:after] == block[place] else 0

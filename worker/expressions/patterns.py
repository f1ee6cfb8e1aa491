"""`matches`, `extract` and `replace`, on RE2, whose searches take linear time."""

import re
from functools import lru_cache
from typing import Any

import re2

from worker.base.hints import quoted
from worker.expressions.operators import text_of
from worker.expressions.scope import Scope

# What a match costs `replace`, as so many characters of text would.
_MATCH_COST = 64
_GROUP = re.compile(r"\\([0-9\\])")
_LOST_BACKSLASH = re.compile(r"[\x01-\x08]")
_NOT_LINEAR = re.compile(r"\(\?<?[=!]|\\[1-9]")


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def check_pattern(pattern: str, replacement: str | None = None) -> None:
    """Raises ValueError, with the fix."""
    for text in (pattern, replacement or ""):
        if _LOST_BACKSLASH.search(text):
            raise ValueError(
                f"a backslash in {quoted(text)} was read as an escape. Write r before the quotes,"
                ' as in r"\\b".'
            )
    try:
        groups = _compiled(pattern).groups
    except re2.error as error:
        problem = quoted(error.args[0].decode(errors="replace"))
        if _NOT_LINEAR.search(pattern):
            problem += ". Patterns run in linear time, and so can't look around or refer back"
        raise ValueError(f"{quoted(pattern)} is not a pattern: {problem}.") from None
    for part in _template(replacement or ""):
        if type(part) is int and part > groups:
            raise ValueError(f"{quoted(pattern)} has no group {part}. Put brackets around one.")


def matches(scope: Scope, subject: Any, pattern: str) -> bool:
    text = text_of(subject)
    return text is not None and _compiled(pattern).search(text.encode()) is not None


def extract(scope: Scope, subject: Any, pattern: str) -> str | None:
    text, compiled = text_of(subject), _compiled(pattern)
    match = None if text is None else compiled.search(text.encode())
    found: bytes | None = match and match.group(min(compiled.groups, 1))
    return None if found is None else found.decode(errors="replace")


def replace(scope: Scope, subject: Any, pattern: str, replacement: Any) -> str | None:
    """What a record supplies is put in as it is."""
    text = text_of(replacement)
    return None if text is None else _replace(scope, subject, pattern, (text.encode(),))


def replace_with_groups(scope: Scope, subject: Any, pattern: str, replacement: str) -> str | None:
    return _replace(scope, subject, pattern, _template(replacement))


@lru_cache(maxsize=4096)
def _template(replacement: str) -> tuple[bytes | int, ...]:
    pieces = enumerate(_GROUP.split(replacement))
    return tuple(int(each) if at % 2 and each != "\\" else each.encode() for at, each in pieces)


def _replace(
    scope: Scope, subject: Any, pattern: str, parts: tuple[bytes | int, ...]
) -> str | None:
    text = text_of(subject)
    if text is None:
        return None
    data, search, made = text.encode(), _compiled(pattern).search, bytearray()
    copied = start = 0
    while start <= len(data) and (match := search(data, start)):
        first, end = match.span()
        # One search is linear, but each may have to look at all the rest.
        scope.spend(_MATCH_COST + (len(data) - end) // 16)
        made += data[copied:first]
        for part in parts:
            piece = part if isinstance(part, bytes) else match.group(part) or b""
            scope.check_length(len(made) + len(piece) + len(data) - end)
            scope.spend(len(piece))
            made += piece
        copied, start = end, end + (first == end)
        while start < len(data) and data[start] & 0xC0 == 0x80:  # inside a character
            start += 1
    if not start:
        return text
    scope.spend(len(data))
    return (made + data[copied:]).decode(errors="replace")

"""Keeps records' values out of a live worker's log.

One message may go both to the log and to a dead letter, which holds the record anyway. So a value
is marked where it enters a message, and each outlet hides or reveals what is marked.
"""

import re

# A quoted value holds no control character, and so none of these.
_OPEN, _BETWEEN, _CLOSE = "\x02", "\x1f", "\x03"
_MARKED = re.compile(f"{_OPEN}([^{_BETWEEN}]*){_BETWEEN}([^{_CLOSE}]*){_CLOSE}?")
_KINDS = {str: "text", int: "number", float: "number", bool: "boolean", dict: "object"}
HINT = "--log-values shows what is in <>"

_is_hiding = False


def hide_values(is_hiding: bool = True) -> None:
    """For the whole process, from now on."""
    global _is_hiding
    _is_hiding = is_hiding


def marked(quoted: str, value: object) -> str:
    if not _is_hiding or value is None:
        return quoted
    return f"{_OPEN}{_KINDS.get(type(value), type(value).__name__)}{_BETWEEN}{quoted}{_CLOSE}"


def hidden(message: str) -> str:
    """With each value's kind in its place."""
    text, count = _MARKED.subn(r"<\1>", message) if _is_hiding else (message, 0)
    return f"{text} ({HINT})" if count else text


def revealed(message: str) -> str:
    return _MARKED.sub(r"\2", message) if _is_hiding else message


def is_hiding() -> bool:
    return _is_hiding

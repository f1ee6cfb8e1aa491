"""JSON records: their fields read by the scanner, and their trees by msgspec.

Invariant: whatever those accept here, the careful decoder reads to the same values. Whatever they
refuse, and whatever might hide a broken limit in a field that msgspec skips, goes to that one.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import NoneType
from typing import Any, TypedDict

import cython
import msgspec

from worker.base.values import MAX_DIGITS
from worker.events.decoder import key_text
from worker.events.json.careful import decode_carefully, is_too_deep, json_paths, tree_carefully
from worker.events.json.scanner import JsonScanner
from worker.events.limits import MAX_DEPTH, MAX_RECORD_BYTES
from worker.events.paths import Wanted, wanted_for
from worker.words.array import Words

# A valid record no longer than this can break no limit.
_SHORT = cython.declare(cython.Py_ssize_t, 2 * MAX_DEPTH)
_SCALAR: Any = str | int | float | bool | NoneType
_NO_OBJECT: Any = list | _SCALAR
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * (MAX_DIGITS + 1)


def _tree_type(wanted: Wanted, made: dict[int, Any]) -> Any:
    """What msgspec decodes to no less than `cut_down` would keep. `made` is by `id(wanted)`."""
    # In a TypedDict, it can take another name for one that is not ASCII.
    if wanted is None or not "".join(wanted).isascii():
        return Any
    if id(wanted) not in made:
        names = {name: _tree_type(inner, made) for name, inner in wanted.items()}
        level: Any = TypedDict("Level", names, total=False)  # type: ignore[misc]
        made[id(wanted)] = level | list[level | _NO_OBJECT] | _SCALAR
    return made[id(wanted)]


@cython.final
@cython.cclass
class JsonDecoder:
    _fields: tuple[str, ...]
    _wanted: Any
    _parse_tree: Any  # made when it is first needed
    _scanner: JsonScanner | None  # as is this

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields, self._wanted = tuple(fields), None
        self._parse_tree = self._scanner = None

    def scanner(self, fields: Words) -> JsonScanner:
        return JsonScanner(self._fields, fields)

    def decode(self, value: bytes) -> tuple[Any, ...]:
        if cython.compiled:
            if self._scanner is None:
                self._scanner = JsonScanner(self._fields, Words(len(self._fields), True))
            if self._scanner.scan_bytes(value):
                return tuple(self._scanner.fields.listed())
        return decode_carefully(value, self._fields)

    def tree(self, value: bytes) -> Any:
        if self._parse_tree is None:
            self._wanted = wanted_for(self._fields)
            self._parse_tree = msgspec.json.Decoder(_tree_type(self._wanted, {})).decode
        if len(value) <= _SHORT or _within_limits(value):
            try:
                return self._parse_tree(value)
            except (ValueError, msgspec.DecodeError):
                pass
        return tree_carefully(value, self._wanted)

    def key(self, key: bytes) -> str:
        try:
            return key.decode()
        except UnicodeDecodeError:
            return key_text(key)

    def paths(self, value: bytes) -> list[str]:
        return json_paths(value)


def _within_limits(value: bytes) -> bool:
    if len(value) > MAX_RECORD_BYTES or is_too_deep(value):
        return False
    return len(value) <= MAX_DIGITS or _LONG_NUMBER not in value.translate(_DIGITS_TO_ZERO)

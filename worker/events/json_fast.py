"""JSON records, read by msgspec into a Struct of just the wanted fields.

Invariant: whatever msgspec accepts here, the careful decoder reads to the same values. Whatever it
refuses, and whatever might hide a broken limit in a field that it skips, goes to the careful one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import NoneType
from typing import Any, TypedDict

import cython
import msgspec

from worker.events.decoder import MAX_DEPTH, MAX_RECORD_BYTES, key_text
from worker.events.json_careful import decode_carefully, is_too_deep, json_paths, tree_carefully
from worker.events.paths import Wanted, wanted_for
from worker.values import MAX_DIGITS, pick

# A valid record no longer than this can break no limit.
_SHORT = cython.declare(cython.Py_ssize_t, 2 * MAX_DEPTH)
_ABSENT = cython.declare(object, msgspec.UNSET)
_astuple: Callable[[Any], tuple[Any, ...]] = msgspec.structs.astuple
_SCALAR: Any = str | int | float | bool | NoneType
_NO_OBJECT: Any = list | _SCALAR
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * (MAX_DIGITS + 1)


@cython.final
@cython.cclass
class _Route:
    """Where one path's value sits in a Struct: under its whole name, or else further in."""

    whole: str
    first: str
    rest: str
    inner: _Route | None
    inner_type: object

    def __init__(self, path: str, level: Any) -> None:
        first, dot, self.rest = path.partition(".")
        self.whole = level.attributes[path]
        self.first = level.attributes[first] if dot else ""
        below = level.below.get(first) if dot else None
        self.inner = _Route(self.rest, below) if below else None
        self.inner_type = below.struct if below else None

    @cython.cfunc
    def follow(self, struct: object) -> object:
        value = getattr(struct, self.whole)
        if value is not _ABSENT:
            return value
        if not self.first:
            return None
        value = getattr(struct, self.first)
        if self.inner is None:
            return pick(value, self.rest)
        inner: _Route = self.inner
        return inner.follow(value) if type(value) is self.inner_type else None


class _Level:
    """The Struct for one object of a record, given the paths that are read from it."""

    def __init__(self, paths: Iterable[str], default: object) -> None:
        types: dict[str, Any] = dict.fromkeys(paths, Any)
        rests: dict[str, list[str]] = {}
        for path in types:
            first, dot, rest = path.partition(".")
            # An object that is itself read is decoded whole, and needs no Struct.
            if dot and first not in types:
                rests.setdefault(first, []).append(rest)
        self.below = {first: _Level(rest, default) for first, rest in rests.items()}
        for first, level in self.below.items():
            types[first] = level.struct | _NO_OBJECT
        self.attributes = {name: f"field{number}" for number, name in enumerate(types)}
        self.struct: Any = msgspec.defstruct(
            "Fields",
            [(self.attributes[name], kind, default) for name, kind in types.items()],
            rename={attribute: name for name, attribute in self.attributes.items()},
            gc=False,
        )


def _tree_type(wanted: Wanted) -> Any:
    """What msgspec decodes to no less than `cut_down` would keep."""
    # In a TypedDict, it can take another name for one that is not ASCII.
    if wanted is None or not "".join(wanted).isascii():
        return Any
    names = {name: _tree_type(inner) for name, inner in wanted.items()}
    level: Any = TypedDict("Level", names, total=False)  # type: ignore[misc]
    return level | list[level | _NO_OBJECT] | _SCALAR


@cython.final
@cython.cclass
class JsonDecoder:
    _fields: tuple[str, ...]
    _wanted: Any
    _parse_tree: Any  # made when it is first needed
    _parse: Any  # None if msgspec can't spell one of the names
    _routes: list[_Route] | None  # None if the Struct's fields are just the wanted ones

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields, self._wanted, self._parse_tree = tuple(fields), None, None
        flat = len(set(fields)) == len(fields) and "." not in "".join(fields)
        try:
            level = _Level(fields, None if flat else _ABSENT)
        except (ValueError, RecursionError):
            self._parse = self._routes = None
        else:
            self._parse = msgspec.json.Decoder(level.struct).decode
            self._routes = None if flat else [_Route(path, level) for path in fields]

    def decode(self, value: bytes) -> tuple[Any, ...]:
        route: _Route
        if self._parse is not None and (len(value) <= _SHORT or _within_limits(value)):
            try:
                struct = self._parse(value)
            except (ValueError, msgspec.DecodeError):
                pass
            else:
                if self._routes is None:
                    return _astuple(struct)
                found = []
                for route in self._routes:
                    found.append(route.follow(struct))
                return tuple(found)
        return decode_carefully(value, self._fields)

    def tree(self, value: bytes) -> Any:
        if self._parse_tree is None:
            self._wanted = wanted_for(self._fields)
            self._parse_tree = msgspec.json.Decoder(_tree_type(self._wanted)).decode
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

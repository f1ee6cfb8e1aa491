"""A user's own aggregate, loaded from `package.module:name` and fitted to the Monoid interface."""

from __future__ import annotations

from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import cython
import msgspec
from cython import longlong as i64

from worker import usercode
from worker.aggregates.monoid import Monoid, Stamp
from worker.aggregates.packing import pack_exactly, unpack
from worker.errors import ConfigError, TwostackError
from worker.values import Unusable, shown
from worker.words.word import Block, put, value_of, word_of

_METHODS = ("empty", "unit", "combine", "finalize")
_STAMP = itemgetter(0, 1, 2)


@cython.cclass
class Custom(Monoid):
    """A partial is `(total,)`, boxed because a user's own partial may be None.

    Where order matters, an open partial is instead a list of (time, origin, arrival, unit), which
    `seal` sorts and combines.
    """

    monoid: Any
    name: str

    def __init__(self, monoid: Any, op: str, args: Mapping[str, Any], name: str) -> None:
        super().__init__(op, dict(args), bool(getattr(monoid, "commutative", False)))
        self.monoid = monoid
        self.commutative = self.identity[2]
        self.name = name

    def unit(self, value: Any) -> Any:
        try:
            return (self.monoid.unit(value),)
        except Exception as error:
            raise Unusable(f"unit({shown(value)}) raised {shown(error, 200)}") from error

    def combine(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return (self._call("combine", self._sealed(a)[0], self._sealed(b)[0]),)

    def finalize(self, partial: Any) -> Any:
        total = self._call("empty") if partial is None else self._sealed(partial)[0]
        result = self._call("finalize", total)
        if result is None or type(result) in (int, float, bool):
            return result
        try:
            return msgspec.json.decode(msgspec.json.encode(result))
        except (TypeError, ValueError, RecursionError) as error:
            raise self._failure("finalize gave a result that is not JSON:", error) from error

    def stored(self, partial: Any) -> Any:
        """The partial as a restore would give it back."""
        return None if partial is None else self.from_data(self._pack(partial[0]))

    @cython.cfunc
    def prepare(self, value: Any) -> Any:
        return self.unit(value)

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        unit = value_of(values[source])
        if not (self.commutative or stamp.in_order):
            # Values that missed their pane's close follow its others, in order of arrival alone.
            unit = [(0 if stamp.behind else stamp.time, stamp.origin, stamp.arrival, *unit)]
        put(into, at, word_of(self._joined(value_of(into[at]), unit)))

    @cython.cfunc
    def merge(self, into: Block, at: i64, other: Block, source: i64) -> None:
        put(into, at, word_of(self._joined(value_of(into[at]), value_of(other[source]))))

    @cython.cfunc
    def seal(self, into: Block, at: i64) -> None:
        put(into, at, word_of(self._sealed(value_of(into[at]))))

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Any:
        return self.finalize(value_of(block[at]))

    @cython.cfunc
    def to_data(self, block: Block, at: i64) -> Any:
        partial = value_of(block[at])
        if type(partial) is list:
            return [(*entry[:3], self._pack(entry[3])) for entry in partial]
        return self._pack(partial[0])

    @cython.cfunc
    def from_data(self, data: Any) -> Any:
        if type(data) is not list:
            return (self._unpack(data),)
        self.require(bool(data))
        return [(int(t), int(origin), int(n), self._unpack(unit)) for t, origin, n, unit in data]

    @cython.cfunc
    def _joined(self, partial: Any, other: Any) -> Any:
        if type(other) is not list or type(partial) is tuple:
            return self.combine(partial, other)
        units = partial or []
        units += other
        return units

    @cython.cfunc
    def _sealed(self, partial: Any) -> Any:
        if type(partial) is not list:
            return partial
        total = None
        for entry in sorted(partial, key=_STAMP):
            total = self.combine(total, entry[3:])
        return total

    def _pack(self, total: Any) -> bytes:
        data = self._call("encode", total) if hasattr(self.monoid, "encode") else total
        try:
            return pack_exactly(data)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._failure("its partial can't be stored:", error) from error

    def _unpack(self, packed: Any) -> Any:
        data = unpack(packed)
        return self._call("decode", data) if hasattr(self.monoid, "decode") else data

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.monoid, method)(*arguments)
        except Exception as error:
            raise self._failure(f"{method} raised", error) from error

    def _failure(self, what: str, error: Exception) -> TwostackError:
        return TwostackError(
            f"aggregate {self.name} ({self.identity[0]}): {what} {shown(error, 300)}. "
            "Fix its code and start again."
        )


def load_custom(op: str, args: Mapping[str, Any], folder: Path | None, name: str = "") -> Custom:
    make = usercode.find(op, folder)
    try:
        monoid = make(**args)
    except Exception as error:
        raise ConfigError(f"calling {op} with its args raised {shown(error, 300)}.") from error
    paired = ("encode", "decode") if {"encode", "decode"} & set(dir(monoid)) else ()
    missing = [m for m in (*_METHODS, *paired) if not callable(getattr(monoid, m, None))]
    if missing:
        raise ConfigError(f"the object that {op} gives needs the methods {', '.join(missing)}.")
    return Custom(monoid, op, args, name or op.partition(":")[2])

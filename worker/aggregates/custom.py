"""A user's own aggregate, loaded from `package.module:name` and fitted to the Monoid interface."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cython
import msgspec
from cython import longlong as i64

from worker.aggregates.in_order import InOrder
from worker.aggregates.monoid import Stamp
from worker.base import usercode
from worker.base.errors import ConfigError, UserCodeError
from worker.base.message_pack import pack_exactly, unpack
from worker.base.values import Unusable, literal, shown
from worker.words.packer import Packer
from worker.words.unpacker import Unpacker
from worker.words.word import Block, Word, put, value_of, word_of

_METHODS = ("empty", "unit", "combine", "finalize")


@cython.cclass
class Custom(InOrder):
    monoid: Any
    name: str
    fields: i64  # how many values `unit` gets as a list; 0 for one by itself

    def __init__(
        self, monoid: Any, op: str, args: Mapping[str, Any], name: str, fields: int = 0
    ) -> None:
        super().__init__(op, dict(args), bool(getattr(monoid, "commutative", False)))
        self.monoid, self.name, self.fields = monoid, name, fields
        self.commutative = self.identity[2]

    def unit(self, value: Any) -> Any:
        try:
            return (self.monoid.unit(value),)
        except Exception as error:
            raise Unusable(f"unit({shown(value)}) raised {shown(error, 200)}") from error

    def combine(self, a: Any, b: Any) -> Any:
        return a if b is None else self.joined(self.sealed(a), self.sealed(b))

    def finalize(self, partial: Any) -> Any:
        total = self._call("empty") if partial is None else self.sealed(partial)[0]
        result = self._call("finalize", total)
        if result is None or type(result) in (int, float, bool):
            return result
        try:
            return msgspec.json.decode(msgspec.json.encode(result))
        except (TypeError, ValueError, RecursionError) as error:
            raise self._failure("finalize gave a result that is not JSON:", error) from error

    def stored(self, partial: Any) -> Any:
        """The partial as a restore would give it back."""
        return None if partial is None else self.from_data(self.total_data(partial[0]))

    @cython.cfunc
    def prepare(self, value: Word) -> Word:
        return word_of(self.unit(value_of(value)))

    @cython.cfunc
    def fold(self, into: Block, at: i64, values: Block, source: i64, stamp: Stamp) -> None:
        self.add_unit(into, at, value_of(values[source]), stamp)

    @cython.cfunc
    def join(self, older: Any, newer: Any) -> Any:
        return self._call("combine", older, newer)

    @cython.cfunc
    def result(self, block: Block, at: i64) -> Word:
        return word_of(self.finalize(value_of(block[at])))

    @cython.cfunc
    def write_value(self, block: Block, at: i64, out: Packer) -> None:
        self.write(block, at, out)

    @cython.cfunc
    def read_value(self, into: Block, at: i64, source: Unpacker) -> None:
        put(into, at, word_of((self.checked_total(source.value()),)))

    @cython.cfunc
    def total_data(self, total: Any) -> Any:
        data = self._call("encode", total) if hasattr(self.monoid, "encode") else total
        try:
            return pack_exactly(data)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._failure("its partial can't be stored:", error) from error

    @cython.cfunc
    def checked_total(self, data: Any) -> Any:
        data = unpack(data)
        return self._call("decode", data) if hasattr(self.monoid, "decode") else data

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.monoid, method)(*arguments)
        except Exception as error:
            raise self._failure(f"{method} raised", error) from error

    def _failure(self, what: str, error: Exception) -> UserCodeError:
        return UserCodeError(
            f"aggregate {self.name} ({self.identity[0]}): {what} {shown(error, 300)}. "
            "Fix its code and start again."
        )


def load_custom(
    op: str, args: Mapping[str, Any], folder: Path | None, name: str = "", field: Any = None
) -> Custom:
    make = usercode.find(op, folder)
    try:
        monoid = make(**args)
    except Exception as error:
        raise ConfigError(f"calling {op} with its args raised {literal(error, 300)}.") from error
    paired = ("encode", "decode") if {"encode", "decode"} & set(dir(monoid)) else ()
    missing = [m for m in (*_METHODS, *paired) if not callable(getattr(monoid, m, None))]
    if missing:
        raise ConfigError(f"the object that {op} gives needs the methods {', '.join(missing)}.")
    fields = len(field) if isinstance(field, tuple) else 0
    return Custom(monoid, op, args, name or op.partition(":")[2], fields)

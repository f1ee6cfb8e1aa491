# cython: nonecheck=False
"""Fields that are the same for all of a file's records. A record's own value wins."""

from __future__ import annotations

from typing import Any

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.scanning.scanner import Scanner
from worker.words.array import Words
from worker.words.word import share


@cython.cclass
class FillingScanner(Scanner):
    inner: Scanner
    constants: Words

    def __init__(self, inner: Scanner, constants: list[Any]) -> None:
        super().__init__(inner.fields, len(constants))
        self.inner, self.constants = inner, Words(len(constants), True)
        self.constants.fill(constants)

    @cython.cfunc
    def scan(self, data: p_const_uchar, size: i64) -> bint:
        if not self.inner.scan(data, size):
            return False
        for index in range(self.constants.size):
            if not self.fields.at[index]:
                self.set(index, share(self.constants.at[index]))
        return True


class FillingDecoder:
    def __init__(self, inner: Any, fields: Any, constants: dict[str, Any]) -> None:
        self._inner, self._constants = inner, constants
        self._values = [constants.get(field) for field in fields]

    def decode(self, value: bytes) -> tuple[Any, ...]:
        pairs = zip(self._inner.decode(value), self._values, strict=False)
        return tuple([constant if own is None else own for own, constant in pairs])

    def scanner(self, fields: Words) -> Any:
        inner = self._inner.scanner(fields)
        return None if inner is None else FillingScanner(inner, self._values)

    def tree(self, value: bytes) -> Any:
        tree = self._inner.tree(value)
        if type(tree) is not dict:
            return tree
        return tree | {name: x for name, x in self._constants.items() if tree.get(name) is None}

    def key(self, key: bytes) -> Any:
        return self._inner.key(key)

    def paths(self, value: bytes) -> list[str]:
        return [*self._inner.paths(value), *self._constants]

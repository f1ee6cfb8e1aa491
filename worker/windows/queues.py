"""The public queues: the windows' own two algorithms, over any four functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cython
from cython import longlong as i64

from worker.aggregates.monoid import Monoid, Slider
from worker.windows.daba import SpreadStacks
from worker.windows.two_stack import Stacks


@cython.final
@cython.cclass
class Functions(Monoid):
    make_empty: Any
    combine_two: Any

    def __init__(self, empty: Callable[[], Any], combine: Callable[[Any, Any], Any]) -> None:
        self.make_empty, self.combine_two = empty, combine

    @cython.ccall
    def empty(self) -> Any:
        return self.make_empty()

    @cython.ccall
    def combine(self, a: Any, b: Any) -> Any:
        return self.combine_two(a, b)


@cython.cclass
class Queue:
    _slider: Slider
    _unit: Any
    _finalize: Any
    _length: i64

    def __init__(
        self,
        empty: Callable[[], Any],
        unit: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any],
    ) -> None:
        """`combine` must be associative with `empty()` as its identity, and keep its arguments."""
        self._slider = self._build(Functions(empty, combine))
        self._unit, self._finalize = unit, finalize
        self._length = 0

    @classmethod
    def of(cls, monoid: Any) -> Any:
        """A queue over an object with `empty`, `unit`, `combine` and `finalize` methods."""
        return cls(monoid.empty, monoid.unit, monoid.combine, monoid.finalize)

    def push(self, value: Any) -> None:
        """Adds a value as the newest."""
        self._slider.push(self._unit(value))
        self._length += 1

    def pop(self) -> None:
        """Removes the oldest value."""
        if not self._length:
            raise IndexError("pop from an empty queue")
        self._slider.pop(None)
        self._length -= 1

    def eval(self) -> Any:
        """The result over all values, oldest first."""
        return self._finalize(self._slider.total())

    def __len__(self) -> int:
        return self._length

    def _build(self, monoid: Monoid) -> Slider:
        raise NotImplementedError


@cython.cclass
class TwoStack(Queue):
    """A sliding aggregate whose operations are amortised O(1)."""

    def _build(self, monoid: Monoid) -> Slider:
        return Stacks(monoid)


@cython.cclass
class Daba(Queue):
    """A sliding aggregate whose every single operation is O(1)."""

    def _build(self, monoid: Monoid) -> Slider:
        return SpreadStacks(monoid)

# cython: nonecheck=False
"""The steps that only Avro has."""

from __future__ import annotations

import cython
from cython import longlong as i64
from cython import p_const_uchar

from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import varint_at, varint_end
from worker.events.scanning.steps import DEEPEST_STEP, PlanStep
from worker.words.word import bool_word


@cython.cclass
class BooleanStep(PlanStep):
    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if at >= end or data[at] > 1:
            return 0
        if self.field >= 0:
            scanner.set(self.field, bool_word(data[at] == 1))
        return at + 1


@cython.cclass
class SizedStep(PlanStep):
    """Bytes for another step. Unless their size is fixed, it comes before them."""

    content: PlanStep
    size: i64

    def __init__(self, content: PlanStep, size: int = -1) -> None:
        self.field, self.content, self.size = -1, content, size

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        size, start = self.size, at
        if size < 0:
            start = varint_end(data, at, end)
            zigzag: i64 = varint_at(data, at, start) if start else 1
            size = -1 if zigzag & 1 else zigzag >> 1
        if not 0 <= size <= end - start:
            return 0
        return self.content.read(scanner, data, start, start + size, depth)


@cython.cclass
class RecordStep(PlanStep):
    """With no steps, it reads a null."""

    steps: list[PlanStep]

    def __init__(self, steps: list[PlanStep]) -> None:
        self.field, self.steps = -1, steps

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if depth > DEEPEST_STEP:
            return 0
        for step in self.steps:
            at = step.read(scanner, data, at, end, depth + 1)
            if not at:
                break
        return at


@cython.cclass
class UnionStep(PlanStep):
    branches: list[PlanStep]

    def __init__(self, branches: list[PlanStep]) -> None:
        self.field, self.branches = -1, branches[:64]  # those that one byte can choose

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        if at >= end or data[at] & 1 or data[at] >> 1 >= len(self.branches):
            return 0
        branch: PlanStep = self.branches[data[at] >> 1]
        return branch.read(scanner, data, at + 1, end, depth + 1)


@cython.cclass
class BlocksStep(PlanStep):
    """An array or a map: blocks of items, each after its count, until a count of 0."""

    item: PlanStep

    def __init__(self, item: PlanStep) -> None:
        self.field, self.item = -1, item

    @cython.cfunc
    def read(self, scanner: Scanner, data: p_const_uchar, at: i64, end: i64, depth: i64) -> i64:
        while depth <= DEEPEST_STEP:
            start, at = at, varint_end(data, at, end)
            zigzag: i64 = varint_at(data, start, at) if at else 0
            if not zigzag:
                return at
            if zigzag & 1:  # a negative count is followed by the block's size
                at = varint_end(data, at, end)
            if not at or not 0 < zigzag <= 2 * (end - at):
                return 0
            for _ in range((zigzag + 1) >> 1):
                at = self.item.read(scanner, data, at, end, depth + 1)
                if not at:
                    return 0
        return 0

# cython: nonecheck=False
"""Records that start with a schema's id. Only the decoder asks the registry for a schema."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, final

import cython
from cython import bint, p_const_uchar
from cython import longlong as i64

from worker.events.json.scanner import JsonScanner
from worker.events.scanning.scanner import Scanner
from worker.events.scanning.spans import bytes_at, is_same
from worker.events.scanning.steps import PlanStep
from worker.words.array import Words
from worker.words.word import clear

ID_FRAME: Final = 5
GUID_FRAME: Final = 17


@cython.cclass
class FramedScanner(Scanner):
    """A record's *prefix* is its frame, and for Protobuf the indexes that choose its message."""

    count: i64  # of the fields
    has_indexes: bint
    json: JsonScanner | None
    find_plan: Any  # for a prefix; gives None while its schema is not in hand
    plans: dict[bytes, Any]
    prefix: bytes  # of the last record that had a plan
    plan: PlanStep | None

    def __init__(
        self,
        kind: str,
        paths: Sequence[str],
        fields: Words,
        find_plan: Callable[[bytes], PlanStep | None],
    ) -> None:
        self.json = JsonScanner(paths, fields) if kind == "JSON" else None
        Scanner.__init__(self, fields, len(paths))
        self.count, self.has_indexes, self.find_plan = len(paths), kind == "PROTOBUF", find_plan
        self.plans, self.prefix, self.plan = {}, b"", None

    @cython.cfunc
    def scan(self, data: p_const_uchar, size: i64) -> bint:
        if not 0 < size <= self.longest:
            return False
        if data[0] > 1:
            return self.json is not None and self.json.scan(data, size)
        start: i64 = len(self.prefix)
        if not (0 < start <= size and is_same(data, 0, start, self.prefix)):
            start = self.choose_plan(data, size)
        if not start or self.plan is None:
            return False
        if self.json is not None:
            return self.json.scan_from(data, start, size)
        clear(self.fields.at, 0, self.count)
        return self.plan.read(self, data, start, size, 0) == size

    @final
    @cython.cfunc
    def choose_plan(self, data: p_const_uchar, size: i64) -> i64:
        """The length of the record's prefix, or 0 if that has no plan."""
        start: i64 = GUID_FRAME if data[0] else ID_FRAME
        if self.has_indexes:
            if start >= size:
                return 0
            first, start = start, start + 1 + (data[start] >> 1)
            for at in range(first, min(start, size)):
                if data[at] & 0x81:  # negative, or longer than a byte
                    return 0
        if start > size:
            return 0
        prefix = bytes_at(data, 0, start)
        plan = self.plans.get(prefix) or self.find_plan(prefix)
        if plan is None:
            return 0
        self.plans[prefix] = self.plan = plan
        self.prefix = prefix
        return start

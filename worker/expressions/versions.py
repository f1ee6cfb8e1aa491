"""The entries of a table that changes, each with the versions that it had before."""

from __future__ import annotations

from bisect import bisect_right
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

import cython
from cython import bint
from cython import longlong as i64

_time_of = attrgetter("time")


@cython.final
@cython.no_gc
@cython.cclass
class Version:
    """A key's entry from `time` on. The table holds the newest, and that holds the others."""

    time: i64
    entry: Any  # None from a tombstone
    partition: i64
    earlier: list[Any] | None  # oldest first, and never empty

    def __init__(self, time: int, entry: Any, partition: int) -> None:
        self.time, self.entry, self.partition, self.earlier = time, entry, partition, None

    @cython.ccall
    def as_of(self, moment: i64) -> Version:
        """Of the newest. Gives the oldest for a moment before them all."""
        if self.time <= moment or self.earlier is None:
            return self
        found: Version = self.earlier[max(0, bisect_right(self.earlier, moment, key=_time_of) - 1)]
        return found


@cython.final
@cython.cclass
class VersionedTable:
    """Keeps a `Version` for each key in `entries`, which is what `lookup` reads."""

    entries: dict[str, Any]
    size: i64  # versions of all keys, tombstones too
    # A heap of (time, key): once nothing looks back before that time, the key has one to drop.
    _expiries: list[Any]

    def __init__(self, entries: dict[str, Any]) -> None:
        self.entries, self.size, self._expiries = entries, 0, []

    def put(self, key: str, time: int, entry: Any, partition: int = 0) -> None:
        """It replaces any version of its partition that is stamped later, as compaction will."""
        versions, later = self._take(key), []
        while versions and versions[len(versions) - 1].time >= time:
            other = versions.pop()
            if other.time > time and other.partition != partition:
                later.append(other)
        for version in [Version(time, entry, partition), *reversed(later)]:
            if versions or version.entry is None:
                heappush(self._expiries, (version.time, key))
            versions.append(version)
        self._store(key, versions)

    @cython.ccall
    def has_expired(self, horizon: i64) -> bint:
        """Whether `forget` has any work."""
        return bool(self._expiries and self._expiries[0][0] <= horizon)

    def count_passing(self) -> int:
        """About how many versions will expire some day."""
        return len(self._expiries)

    def forget(self, horizon: int) -> None:
        """Drops, of one key, the versions that no moment from `horizon` on would find."""
        key = heappop(self._expiries)[1]
        versions = self._take(key)
        del versions[: max(0, bisect_right(versions, horizon, key=_time_of) - 1)]
        if len(versions) == 1 and versions[0].entry is None and versions[0].time <= horizon:
            versions.clear()
        self._store(key, versions)

    def count_entries(self) -> int:
        """The keys that are not deleted."""
        return sum([newest.entry is not None for newest in self.entries.values()])

    def clear(self) -> None:
        self.entries.clear()
        self.size, self._expiries = 0, []

    @cython.cfunc
    def _take(self, key: str) -> list[Any]:
        """All of a key's versions, oldest first. They must be stored again."""
        newest: Version | None = self.entries.get(key)
        if newest is None:
            return []
        versions, newest.earlier = newest.earlier or [], None
        versions.append(newest)
        self.size -= len(versions)
        return versions

    @cython.cfunc
    def _store(self, key: str, versions: list[Any]) -> None:
        self.size += len(versions)
        if versions:
            newest: Version = versions.pop()
            newest.earlier, self.entries[key] = versions or None, newest
        else:
            self.entries.pop(key, None)

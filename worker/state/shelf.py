# cython: nonecheck=False
"""Keeps bytes in a file until they are dropped. All threads of a process share one shelf.

The file is a row of *extents*. New records fill one in memory, which is then written whole. An
extent is used again once all its records are dropped, and `tidied` moves those that keep it from
that. A record's *address* says where it lies, so there is no index.
"""

from __future__ import annotations

from collections import deque
from threading import Lock
from typing import Any, Final

import cython
from cython import longlong as i64
from xxhash import xxh3_64_digest

from worker.words.array import Words

EXTENT_BITS: Final = 20
EXTENT: Final = 1 << EXTENT_BITS
SIZE_BITS: Final = 18  # an address is a record's start in the file, and then its size
SIZE: Final = (1 << SIZE_BITS) - 1
CHECKSUM_BYTES: Final = 8
LONGEST: Final = SIZE - CHECKSUM_BYTES
SPARSE: Final = EXTENT >> 2


@cython.final
@cython.cclass
class Shelf:
    file: Any  # a StateFile
    abandoned: Any  # groups of addresses to drop, which a finalizer may add to at any moment
    _lock: Any
    _live: Words  # by extent: the bytes of its records that are not dropped
    _rounds: Words  # by extent: when it was begun, so that no older record passes for a new one
    _round: i64
    _total: i64
    _extent: i64  # the one that is being filled
    _filling: bytearray
    _pieces: dict[Any, Any]  # of each long record, whose address is negative
    _last_long: i64

    def __init__(self, file: Any) -> None:
        self.file, self.abandoned, self._lock = file, deque(), Lock()
        self._live, self._rounds, self._filling, self._pieces = Words(1), Words(1), bytearray(), {}
        self._round = self._total = self._extent = self._last_long = 0

    @cython.ccall
    def put(self, data: bytes) -> i64:
        """Gives its address, which is not 0."""
        if len(data) > LONGEST:
            pieces = [self.put(data[at : at + LONGEST]) for at in range(0, len(data), LONGEST)]
            with self._lock:
                self._last_long -= 1
                self._pieces[self._last_long] = pieces
                return self._last_long
        size: i64 = CHECKSUM_BYTES + len(data)
        with self._lock:
            if len(self._filling) + size > EXTENT:
                self.file.write(self._extent << EXTENT_BITS, self._filling)
                self.begin_extent()
            start: i64 = (self._extent << EXTENT_BITS) + len(self._filling)
            self._filling += self.checksum(start, data)
            self._filling += data
            self._live.at[self._extent] += size
            self._total += size
            return start << SIZE_BITS | size

    @cython.ccall
    def get(self, address: i64) -> bytes:
        if address < 0:
            return b"".join([self.get(piece) for piece in self._pieces[address]])
        start, size = address >> SIZE_BITS, address & SIZE
        with self._lock:
            if start >> EXTENT_BITS == self._extent:
                at = start & (EXTENT - 1)
                return bytes(self._filling[at + CHECKSUM_BYTES : at + size])
        record: bytes = self.file.read(start, size)
        data = record[CHECKSUM_BYTES:]
        if record[:CHECKSUM_BYTES] != self.checksum(start, data):
            raise self.file.unreadable("its file has been changed or damaged")
        return data

    @cython.ccall
    def expect(self, address: i64) -> None:
        """Hears that the record will soon be wanted."""
        if address > 0 and address >> SIZE_BITS + EXTENT_BITS != self._extent:
            self.file.expect(address >> SIZE_BITS, address & SIZE)

    @cython.ccall
    def drop(self, address: i64) -> None:
        if address < 0:
            for piece in self._pieces.pop(address):
                self.drop(piece)
            return
        with self._lock:
            self._live.at[address >> SIZE_BITS + EXTENT_BITS] -= address & SIZE
            self._total -= address & SIZE

    @cython.ccall
    def tidied(self, address: i64) -> i64:
        """The record's address, which is a new one if little else was left in its extent."""
        if address < 0:
            pieces = self._pieces[address]
            for index in range(len(pieces)):
                pieces[index] = self.tidied(pieces[index])
            return address
        extent = address >> SIZE_BITS + EXTENT_BITS
        if self._live.at[extent] >= SPARSE or extent == self._extent:
            return address
        moved = self.put(self.get(address))
        self.drop(address)
        return moved

    def sweep(self) -> None:
        """Drops what is abandoned, and gives back the unused end of the file."""
        while self.abandoned and (addresses := self.take_abandoned()):
            for address in addresses:
                self.drop(address)
        if self.file.size:
            with self._lock:
                if not self._total:
                    self.begin_extent()
                end = self._live.size
                while end > self._extent + 1 and not self._live.at[end - 1]:
                    end -= 1
                self._live.size = self._rounds.size = end
                self.file.cut(end << EXTENT_BITS if self._total else 0)

    def take_abandoned(self) -> Any:
        with self._lock:
            return self.abandoned.pop() if self.abandoned else None

    @cython.cfunc
    def begin_extent(self) -> None:
        extent: i64 = 0
        while extent < self._live.size and self._live.at[extent]:
            extent += 1
        if extent == self._live.size:
            self._live.append(0)
            self._rounds.append(0)
        self._round += 1
        self._extent, self._rounds.at[extent], self._filling = extent, self._round, bytearray()

    @cython.cfunc
    def checksum(self, start: i64, data: bytes) -> bytes:
        seed = self._rounds.at[start >> EXTENT_BITS] << EXTENT_BITS | start & (EXTENT - 1)
        return xxh3_64_digest(data, seed)

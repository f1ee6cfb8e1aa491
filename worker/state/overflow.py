"""Moves what one pipeline has used least to the shelf, as fast as memory requires."""

from collections.abc import Sequence
from math import inf
from typing import Any, Protocol
from weakref import WeakSet

from worker.state.shelf import Shelf
from worker.words.packer import Packer

_MOST_OF_A_LAP = 1 / 8  # in a turn that is not urgent, so that keys in use have time to show it
_MOST_KEYS_A_TURN = 20_000
_LAPS_TO_EMPTY = 2
CREDIT_BYTES = 256 << 10


class Gauge(Protocol):
    def pressure(self, is_urgent: bool) -> float:
        """Above 0 once keys should leave, and from 1 on, before any more work is done.

        It is below 0 if there is room. Unless `is_urgent`, it is 0 if it was only just measured.
        """

    def is_roomy(self) -> bool:
        """Whether records on their way to or from Kafka may wait in memory."""


class Shelved:
    """Stands in for bytes, which stay on the shelf for as long as it lives."""

    __slots__ = ("_address", "_shelf", "_size")

    def __init__(self, shelf: Shelf, address: int, size: int) -> None:
        self._shelf, self._address, self._size = shelf, address, size

    def __bytes__(self) -> bytes:
        return self._shelf.get(self._address)

    def __len__(self) -> int:
        return self._size

    def __del__(self) -> None:
        self._shelf.abandoned.append((self._address,))


Blob = bytes | Shelved


class StoreOwner(Protocol):
    @property
    def stores(self) -> Sequence[Any]: ...


class Overflow:
    def __init__(self, shelf: Shelf, gauge: Gauge, largest_key: int) -> None:
        """A key that would take more bytes than that on the shelf stays in memory."""
        self.shelf, self._gauge, self.packer = shelf, gauge, Packer(largest_key)
        self.owners: WeakSet[StoreOwner] = WeakSet()
        self._has_begun = self._has_told = False  # that keys move
        self._peak, self._fitting = 0.0, inf  # since there was room: the pressure, and the keys
        self.reads = 0  # of keys that came back
        self.credit = CREDIT_BYTES  # how much more may come back before room is made

    def take_notice(self) -> str | None:
        """For the operator, once, after keys have begun to move."""
        if self._has_told or not self._has_begun:
            return None
        self._has_told = True
        folder = self.shelf.file.folder
        return f"near --max-memory: the keys that were used longest ago move to {folder}"

    def keep(self, data: bytes) -> Blob:
        """Any thread may call it."""
        if self._gauge.is_roomy():
            return data
        return Shelved(self.shelf, self.shelf.put(data), len(data))

    def make_room(self, is_urgent: bool = False, only: Any = None) -> None:
        """No ring may be in hand, of any store or of `only` that one."""
        self.credit, laps = CREDIT_BYTES, 0.0
        self.shelf.sweep()
        while laps < _LAPS_TO_EMPTY and (pressure := self._gauge.pressure(is_urgent)) > 0:
            stores = [store for owner in self.owners for store in owner.stores]
            surplus = self._surplus(_in_memory(stores), min(pressure, 1))
            stores = [only] if only else stores
            if not (surplus and (in_memory := _in_memory(stores))):
                return
            self._has_begun = True
            # About half of the keys that the hand passes are only marked.
            share = min(2 * surplus, _MOST_KEYS_A_TURN, in_memory) / in_memory
            for store in stores:
                store.turn_hand(self, share if pressure >= 1 else min(share, _MOST_OF_A_LAP))
            if pressure < 1:
                return
            laps, is_urgent = laps + share, True
        if pressure < 0:
            self._peak, self._fitting = 0.0, inf

    def _surplus(self, keys: int, pressure: float) -> float:
        """What keys have freed is used again, but stays resident, so the pressure does not fall.

        Only a new peak shows that fewer keys fit, and at 1 none does.
        """
        if pressure > self._peak:
            self._fitting = min(self._fitting, keys) * (1 - pressure**2) / (1 - self._peak**2)
            self._peak = pressure
        return max(0.0, keys - self._fitting)


def _in_memory(stores: Sequence[Any]) -> int:
    return sum(store.count - store.cold for store in stores)

"""Seeded input events, as columns."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Literal

import numpy as np
from numpy.typing import NDArray

PARTITIONS = 4
USERS = 1_000_000
MERCHANTS = 50_000
SEED = 2017

Column = NDArray[np.int64]


@dataclass(frozen=True)
class Stream:
    name: str = field(compare=False)
    keys: int
    rate: float  # events per second of event time
    shape: Literal["view", "request", "payment", "sale", "wide"] = "view"
    format: Literal["json", "avro", "protobuf", "broken"] = "json"
    codec: Literal["none", "lz4", "zstd"] = "none"
    batch_records: int = 10_000  # at most. As a rule, a batch is full by its bytes first.
    zipf: bool = False
    spread: bool = False  # every key appears in every partition
    uuids: bool = False  # a payment's id, card and merchant are spelled as UUIDs
    devices: bool = False  # a payment has one, and a third of them go to one merchant
    late: float = 0.0  # the share of events that come 2 to 6 s behind their neighbours
    # So many events of each key in turn, then `even` of all keys alike, and the rest as for `zipf`.
    history: int = 0
    even: int = 0
    start: int = 1_700_006_400_000  # a midnight, so that every window is aligned

    @property
    def even_from(self) -> int:
        return self.keys * self.history

    @property
    def zipf_from(self) -> int:
        return self.even_from + self.even

    @property
    def key_field(self) -> str:
        return "card" if self.shape == "payment" else "page"

    def key_text(self, key: int) -> str:
        if self.uuids:
            return uuid_text("c", key)
        return f"c{key:07}" if self.shape == "payment" else f"/p/{key}"

    def id_text(self, kind: str, number: int) -> str:
        return uuid_text(kind, number) if self.uuids else f"{kind}{number}"


def uuid_text(kind: str, number: int) -> str:
    digits = blake2b(f"{kind}{number}".encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class Events:
    """The first `count` events of a stream, in order of arrival.

    `user` doubles as a payment's merchant, and `ms` as a payment's or sale's amount in cents.
    """

    def __init__(self, stream: Stream, count: int) -> None:
        random = np.random.default_rng(SEED)
        self.stream, self.count = stream, count
        self.ts: Column = stream.start + (np.arange(count) * 1000 / stream.rate).astype(np.int64)
        if stream.history:
            self.key, home = _after_history(random, stream, count)
        else:
            self.key, home = (_zipf if stream.zipf else _even)(random, stream.keys, count)
        self.partition = np.arange(count) % PARTITIONS if stream.spread else home[self.key]
        self.user = random.integers(MERCHANTS if stream.shape == "payment" else USERS, size=count)
        self.ms: Column = random.lognormal(4.5, 1.0, count).astype(np.int64) + 1
        if stream.shape == "request":
            self.status: Column = np.where(random.random(count) < 0.02, 500, 200)
        if stream.devices:
            self.user = (random.zipf(1.4, count) - 1) % MERCHANTS
            is_borrowed = random.random(count) < 0.1
            self.device = np.where(is_borrowed, random.integers(stream.keys, size=count), self.key)
        if stream.late:
            delay = random.integers(2000, 6000, size=count) * (random.random(count) < stream.late)
            self.ts = np.maximum(self.ts - delay, stream.start)

    def time_reached(self, offsets: list[int]) -> int:
        """The event time that the slowest partition has reached at these offsets."""
        return min(int(self._clocks[p][offset]) for p, offset in enumerate(offsets))

    def time_before(self, positions: Column) -> Column:
        """For each of these events, the latest time that its partition held before it came."""
        times = np.empty_like(positions)
        for partition, members in enumerate(self.members):
            mine = self.partition[positions] == partition
            times[mine] = self._clocks[partition][np.searchsorted(members, positions[mine])]
        return times

    @cached_property
    def members(self) -> list[Column]:
        """The positions of each partition's events."""
        return [np.flatnonzero(self.partition == p) for p in range(PARTITIONS)]

    @cached_property
    def _clocks(self) -> list[Column]:
        times = (np.concatenate([[self.stream.start], self.ts[part]]) for part in self.members)
        return [np.maximum.accumulate(partition) for partition in times]


def _even(random: np.random.Generator, keys: int, count: int) -> tuple[Column, Column]:
    """Rounds in which every key comes once, in a new order; and each key's partition.

    No key then has two events in one millisecond, where systems differ on what a row covers.
    """
    rounds = np.tile(np.arange(keys), (-(-count // keys), 1))
    return random.permuted(rounds, axis=1).ravel()[:count], np.arange(keys) % PARTITIONS


def _after_history(
    random: np.random.Generator, stream: Stream, count: int
) -> tuple[Column, Column]:
    keys = stream.keys
    bursts, even = (
        np.repeat(np.arange(keys), stream.history),
        random.integers(keys, size=stream.even),
    )
    zipf, _ = _zipf(random, keys, count - stream.zipf_from)
    return np.concatenate([bursts, even, zipf]), np.arange(keys) % PARTITIONS


def _zipf(random: np.random.Generator, keys: int, count: int) -> tuple[Column, Column]:
    """Keys as frequent as 1 / rank; and each key's partition, chosen to even out the load."""
    weights = 1 / np.arange(1, keys + 1)
    loads, home = np.zeros(PARTITIONS), np.empty(keys, np.int64)
    for key, weight in enumerate(weights):
        home[key] = loads.argmin()
        loads[home[key]] += weight
    return random.choice(keys, count, p=weights / weights.sum()), home

"""Loads a log that outgrows memory one part of its keys at a time.

In the log's own order, nearly every item would bring its key back from disk. So once a store has a
cold key, its further sections are split by key, and wait on the shelf.
"""

from collections.abc import Callable, Iterator
from typing import Any

from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER, NEVER
from worker.engine.plan.routing import owner_of, split
from worker.state.overflow import Blob
from worker.windows.window import WindowSet

PARTS = 61  # a prime, since the same hash has chosen these keys' partition
BUNDLE_BYTES = 32 << 10
_PIECE_BYTES = 200  # what holding one costs


class PartwiseLoader:
    def __init__(self, keep: Callable[[bytes], Blob]) -> None:
        self._keep = keep
        self._split: list[WindowSet] = []
        self._bundles: list[list[Blob]] = [[] for _ in range(PARTS)]
        self._pieces: list[list[Any]] = [[] for _ in range(PARTS)]  # not yet in a bundle
        self._sizes = [0] * PARTS

    def load(
        self, windows: WindowSet, kind: str, data: bytes, slots: list[str], heirs: list[int]
    ) -> None:
        if windows.store.cold and windows not in self._split:
            self._split.append(windows)
        pieces = _by_part(windows, kind, data, slots) if windows in self._split else None
        if pieces is None:
            windows.load(kind, data, slots, heirs)
            return
        number = self._split.index(windows)
        for part, piece in pieces.items():
            self._pieces[part].append((number, kind, piece, heirs))
            self._sizes[part] += len(piece) + _PIECE_BYTES
            if self._sizes[part] >= BUNDLE_BYTES:
                self._bundles[part].append(self._keep(pack(self._pieces[part])))
                self._pieces[part], self._sizes[part] = [], 0

    def finish(self) -> Iterator[None]:
        for bundles, last in zip(self._bundles, self._pieces, strict=True):
            if last:
                bundles.append(pack(last))
            bundles.reverse()
            while bundles:
                for number, kind, piece, heirs in unpack(bytes(bundles.pop())):
                    windows = self._split[number]
                    windows.load(kind, piece, windows.codec.slot_ids(), heirs)
                yield


def _by_part(
    windows: WindowSet, kind: str, data: bytes, slots: list[str]
) -> dict[int, bytes] | None:
    """None for a kind of section that reaches no ring."""
    if kind == "items":
        batches = split((windows.codec.decode(data, slots),), PARTS, None)
        return {part: windows.codec.encode(batch) for part, batch in batches.items()}
    if kind == "drop":
        keys, start, end = unpack(data)
        return {
            part: pack(
                (x, start if x[0] == keys[0] else NEVER, end if x[-1] == keys[-1] else FOREVER)
            )
            for part, x in _grouped(keys).items()
        }
    if kind == "written":
        notes = unpack(data)
        return {part: pack({key: notes[key] for key in x}) for part, x in _grouped(notes).items()}
    return dict.fromkeys(_grouped(unpack(data)[:1]), data) if kind == "reopened" else None


def _grouped(keys: Any) -> dict[int, list[str]]:
    groups: dict[int, list[str]] = {}
    for key in keys:
        groups.setdefault(owner_of(key, PARTS, None), []).append(key)
    return groups

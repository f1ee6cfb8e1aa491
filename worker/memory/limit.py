"""How much memory the process uses, and how much it may."""

import ctypes
import os
import re
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from worker.base.errors import ConfigError
from worker.base.values import literal
from worker.memory.state_file import StateFile
from worker.state.shelf import Shelf

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([KMGT])I?)?B?", re.ASCII | re.IGNORECASE)
_LEAST = 1 << 20
_PAGE = os.sysconf("SC_PAGE_SIZE")
# Kept free for what comes between two measurements: a fetch, a step of work, and their commit.
_RESERVE_BYTES = 32 << 20
_MOST_RESERVED = 8  # one part in so many of a small limit
# A restore gives up at this share of the ceiling, which leaves the partitions at work some room.
_RESTORE_SHARE = 0.95
_WIND_DOWN_SECONDS = 2.0
_M_TRIM_THRESHOLD = -1  # from malloc.h
_KEPT_BY_A_HEAP = 2 << 20


def parse_size(text: str) -> int:
    """Bytes. As for Docker and Java, K, M, G and T are powers of 1024 however they are spelled."""
    if match := _SIZE.fullmatch(text.strip()):
        size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
        if size >= _LEAST:
            return size
    raise ConfigError(f"--max-memory: {literal(text)} is not a size with a unit, like 512M or 4G.")


def limit_of(option: str | None) -> int:
    return default_limit() if option is None else parse_size(option)


def default_limit(root: Path = Path("/")) -> int:
    """90% of the machine's memory, or of the tightest control group around this process."""
    limits = [_PAGE * os.sysconf("SC_PHYS_PAGES")]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _read(root / "sys/fs/cgroup" / mount / folder / name).strip()
            if limit.isdigit():
                limits.append(int(limit))
    return min(limits) * 9 // 10


def resident_bytes() -> int:
    """The loop asks every few milliseconds, so the file is read unbuffered."""
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as pages:
        return int(pages.read(64).split()[1]) * _PAGE
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def release_freed() -> None:
    """For when memory is short. glibc keeps what is freed, which goes on counting as resident."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        # The trim leaves the end of each thread's heap, which may otherwise keep 64 MiB.
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BY_A_HEAP)
        libc.malloc_trim(0)


class Memory:
    """The limit that a process's pipelines share.

    Keys move to the `file`, if there is one. Then restores give way, and only then all stops.
    """

    def __init__(
        self,
        limit: int | None,
        used: Callable[[], int] = resident_bytes,
        clock: Callable[[], float] = time.monotonic,
        file: StateFile | None = None,
    ) -> None:
        self.shelf = Shelf(file) if file else None
        self.limit = sys.maxsize if limit is None else limit
        # Work waits while more than this is in use.
        self.ceiling = self.limit - min(_RESERVE_BYTES, self.limit // _MOST_RESERVED)
        self.used, self._clock = used, clock
        self._bare = used()
        self._grew_at = -_WIND_DOWN_SECONDS
        self._fitted_at = clock()
        self._rebuilding: set[int] = set()  # threads
        self._sources: dict[int, int] = {}  # by thread

    @property
    def on_disk(self) -> int:
        size: int = self.shelf.file.size if self.shelf else 0
        return size

    def count_sources(self, own: int) -> int:
        """Hears how many source partitions this pipeline reads, and gives how many they all do."""
        self._sources[threading.get_ident()] = own
        return sum(list(self._sources.values()))

    def has_room(self) -> bool:
        """For a restore, each time that it has grown."""
        self._grew_at = self._clock()
        return self.used() <= self.ceiling * _RESTORE_SHARE

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        """Around a step of a restore, which can give way only when it ends, however late."""
        self._rebuilding.add(threading.get_ident())
        try:
            yield
        finally:
            self._grew_at = self._clock()
            self._rebuilding.remove(threading.get_ident())

    def is_exhausted(self) -> bool:
        """Whether the limit is passed, or commits have had time to make room and have not."""
        used, now = self.used(), self._clock()
        if used <= self.ceiling:
            self._fitted_at = now
        over = used > self.limit or now - self._fitted_at > _WIND_DOWN_SECONDS
        return over and not self._rebuilding and now - self._grew_at > _WIND_DOWN_SECONDS

    def advice(self, held: int, waiting: int) -> str:
        """`held` partitions have their state in memory, and `waiting` more did not fit."""
        used = self.used()
        if held:
            needed = (used + (used - self._bare) * waiting / held) / _RESTORE_SHARE + _RESERVE_BYTES
            need = f"about {max(int(needed), self.limit * 5 // 4) >> 20:,} MiB for all"
        else:
            need = "more than that for one partition"
        return (
            f"Its rows wait, nothing is lost, and the other partitions go on. This worker uses "
            f"{used >> 20:,} of its {self.limit >> 20:,} MiB, and needs {need}. "
            "Start more workers, or raise --max-memory."
        )


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

"""How much memory the process uses, and how much it may."""

import os
import re
import resource
import sys
from pathlib import Path

from worker.errors import ConfigError
from worker.values import shown

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([KMGT])I?)?B?", re.ASCII | re.IGNORECASE)
_LEAST = 1 << 20
_PAGE = os.sysconf("SC_PAGE_SIZE")


def parse_size(text: str) -> int:
    """Bytes. As for Docker and Java, K, M, G and T are powers of 1024 however they are spelled."""
    if match := _SIZE.fullmatch(text.strip()):
        size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
        if size >= _LEAST:
            return size
    raise ConfigError(f"--max-memory: {shown(text)} is not a size with a unit, like 512M or 4G.")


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
    if pages := _read(Path("/proc/self/statm")):
        return int(pages.split()[1]) * _PAGE
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

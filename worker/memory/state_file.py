"""One process's file of state, in a private subfolder of --state-dir.

It stays open and locked. So deleting the folder takes nothing from a running worker, and a file
that can be locked is a dead worker's.
"""

import fcntl
import os
import tempfile
import weakref
from contextlib import closing, suppress
from pathlib import Path

from worker.base.errors import ConfigError, DiskError

_PREFIX, _NAME = "twostack-state-", "keys"


class StateFile:
    """It is made when first needed, so each forked process gets its own."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._descriptor = -1
        self.size = 0

    @property
    def folder(self) -> Path:
        return self._folder or Path(tempfile.gettempdir())

    def open(self) -> None:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            for other in self.folder.glob(f"{_PREFIX}*"):
                _clear_if_dead(other)
            own = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self.folder.absolute()))
            self._descriptor = os.open(own / _NAME, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._closing = weakref.finalize(self, _remove, own, self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        except OSError as error:
            raise self._failure("keep", error.strerror, "Name another --state-dir.") from None

    def close(self) -> None:
        if self._descriptor >= 0:
            self._closing()
            self._descriptor, self.size = -1, 0

    def write(self, start: int, data: bytearray) -> None:
        if self._descriptor < 0:
            self.open()
        done = 0
        try:
            while done < len(data):  # a disk that fills up takes only a part
                done += os.pwrite(self._descriptor, data[done:], start + done)
        except OSError as error:
            fix = f"The file has {self.size >> 20:,} MiB. Give --state-dir more room."
            raise self._failure("keep", error.strerror, f"Nothing is lost. {fix}") from None
        self.size = max(self.size, start + done)

    def read(self, start: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor, size, start)
        except OSError as error:
            raise self.unreadable(error.strerror) from None

    def expect(self, start: int, size: int) -> None:
        """So that the disk looks for several keys at once."""
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._descriptor, start, size, os.POSIX_FADV_WILLNEED)

    def cut(self, size: int) -> None:
        if size < self.size:
            with suppress(OSError):
                os.ftruncate(self._descriptor, size)
                self.size = size

    def unreadable(self, why: str | None) -> DiskError:
        return self._failure("read", why, "It is only a cache, so nothing is lost. Start again.")

    def _failure(self, verb: str, why: str | None, advice: str) -> DiskError:
        where = self._folder or tempfile.tempdir or "TMPDIR"
        return DiskError(f"Can't {verb} state in {where}: {why}. {advice}")


def check_folder(folder: Path | None) -> None:
    """So that one which the user has named fails now, and not when memory is full."""
    if folder:
        with closing(StateFile(folder)) as file:
            try:
                file.open()
            except DiskError as error:
                raise ConfigError(str(error)) from None


def _clear_if_dead(folder: Path) -> None:
    with suppress(OSError):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            flags = os.O_RDWR | os.O_NOFOLLOW
            with open(os.open(folder / _NAME, flags), "rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _unlink(folder)


def _remove(folder: Path, descriptor: int) -> None:
    with suppress(OSError):
        _unlink(folder)
    os.close(descriptor)


def _unlink(folder: Path) -> None:
    """A folder that holds anything else stays."""
    (folder / _NAME).unlink()
    folder.rmdir()

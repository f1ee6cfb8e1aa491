"""Blocks of bytes that wait on disk. The file has no name, so it goes however the process ends."""

from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir

from worker.base.errors import TwostackError

SPOOLED_BYTES = 8 << 20

Span = tuple[int, int]  # a start and a length


class Spool:
    def __init__(self, folder: str | None = None) -> None:
        self._file = SpooledTemporaryFile(SPOOLED_BYTES, dir=folder)  # noqa: SIM115
        self._folder, self._size = folder, 0

    def write(self, data: bytes) -> Span:
        start = self._size
        try:
            self._file.seek(start)
            self._size += self._file.write(data)
            self._file.flush()
        except OSError as error:
            fix = "" if self._folder else " Set TMPDIR to another folder."
            folder = self._folder or gettempdir()
            raise TwostackError(f"Can't keep work in {folder}: {error.strerror}.{fix}") from None
        return start, len(data)

    def read(self, span: Span) -> bytes:
        self._file.seek(span[0])
        return self._file.read(span[1])

    def close(self) -> None:
        with suppress(OSError):  # it writes what a full disk has already refused
            self._file.close()

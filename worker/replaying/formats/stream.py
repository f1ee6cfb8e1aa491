"""The bytes of a file or of standard input, unpacked, in chunks."""

import gzip
import io
import os
import select
import stat
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from worker.base.errors import ConfigError, TwostackError

CHUNK_BYTES = 2**16
OPEN_PIPE_SECONDS = 3

_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"PAR1\x15": "Parquet, which can't be read as a stream. Name the unpacked file itself",
    b"Obj\x01": "an Avro container. Export it as JSON Lines",
    b"BZh91AY": "packed with bzip2. Pipe it through bzcat, with - as the file",
    b"\xfd7zXZ": "packed with xz. Pipe it through xzcat, with - as the file",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Pipe it through zstdcat, with - as the file",
    _GZIP: "packed with gzip twice. Pipe it through zcat, with - as the file",
}
_MAGIC_BYTES = 8


class FileError(TwostackError):
    """The message leaves out the file's name, which `opened` adds."""


class DamagedFile(FileError):
    """The rest of a file can't be read."""


class UnsuitedFile(FileError):
    """A file is of no known kind, does not fit the pipeline, or can be read in two ways."""

    exit_status = ConfigError.exit_status


class InputStream(io.RawIOBase):
    """A stream that counts what is read from it, for the progress bar."""

    def __init__(self, stream: Any) -> None:
        self.position = 0
        self._stream = stream
        self._unread = b""
        try:
            self.status: os.stat_result | None = os.fstat(self._stream.fileno())
        except OSError:
            self.status = None

    def progress(self) -> float | None:
        """The share that has been read, if the size is known."""
        is_file = self.status and stat.S_ISREG(self.status.st_mode)
        return self.position / max(1, self.status.st_size) if self.status and is_file else None

    def has_writer(self) -> bool:
        """Whether it is a pipe or a terminal whose other end is still open."""
        if self.status is None or stat.S_ISREG(self.status.st_mode):
            return False
        poll = select.poll()
        poll.register(self._stream, select.POLLHUP)
        return not poll.poll(0)

    def chunks(self) -> Iterator[bytes]:
        """Gives whatever has arrived, so that a slow pipe's rows come as its events do."""
        try:
            self._unread = self._stream.read(len(_GZIP))
            read = gzip.GzipFile(fileobj=self).read1 if self._unread == _GZIP else self.read
            start = b""
            while len(start) < _MAGIC_BYTES and (chunk := read(CHUNK_BYTES)):
                start += chunk
            for magic, kind in _OTHER_FORMATS.items():
                if start.startswith(magic):
                    raise UnsuitedFile(f"the file is {kind}.")
            yield start
            while chunk := read(CHUNK_BYTES):
                yield chunk
        except EOFError:
            raise DamagedFile("the gzip data is cut short. Copy the file again.") from None
        except (gzip.BadGzipFile, zlib.error):
            raise DamagedFile("the gzip data is damaged. Copy the file again.") from None
        except OSError as error:
            raise DamagedFile(f"reading failed: {error.strerror}.") from None

    def read(self, size: int = -1) -> bytes:
        chunk, self._unread = self._unread or self._stream.read1(size), b""
        self.position += len(chunk)
        return chunk


@contextmanager
def opened(path: str, if_held_open: Callable[[], None] | None = None) -> Iterator[InputStream]:
    """`-` is standard input. A FileError that is raised meanwhile gets the file's name.

    `if_held_open` is called from another thread, if a pipe's writer has not closed it in a while.
    """
    try:
        file = nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise ConfigError(f"{path}: can't read the file: {error.strerror}.") from None
    try:
        with file as raw, _watching(stream := InputStream(raw), if_held_open):
            yield stream
    except FileError as error:
        raise type(error)(f"{'standard input' if path == '-' else path}: {error}") from None


@contextmanager
def _watching(stream: InputStream, if_held_open: Callable[[], None] | None) -> Iterator[None]:
    if if_held_open is None or not stream.has_writer():
        yield
        return
    timer = threading.Timer(OPEN_PIPE_SECONDS, lambda: stream.has_writer() and if_held_open())
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()  # before the stream is closed under it

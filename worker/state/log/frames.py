"""The envelope of every state and shuffle record: a format version and a checksum."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from xxhash import xxh3_64_digest

from worker.base.errors import NewerFormat, StateError

FORMAT = 3
# Leaves room for the envelope and a chunk's header within 512 KiB.
CHUNK_BYTES = 511 * 1024


def frame(payload: bytes) -> bytes:
    return bytes([FORMAT]) + xxh3_64_digest(payload) + payload


def unframe(record: bytes | None) -> bytes:
    if record and record[0] > FORMAT:
        raise NewerFormat(
            f"it is in format {record[0]}, from a newer release of twostack; this one reads up to "
            f"format {FORMAT}. Upgrade this worker"
        )
    if not record or not record[0] or record[1:9] != xxh3_64_digest(record[9:]):
        raise StateError("a record is damaged: its checksum does not match")
    return record[9:]


def chunks(payload: bytes) -> list[memoryview]:
    whole = memoryview(payload)
    return [whole[start : start + CHUNK_BYTES] for start in range(0, len(payload), CHUNK_BYTES)]


@contextmanager
def reading() -> Iterator[None]:
    """Whatever goes wrong with the shape of stored data is damage."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        msgspec.MsgspecError,
    ) as error:
        raise StateError(f"a record is damaged ({type(error).__name__})") from error

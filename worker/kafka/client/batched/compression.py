"""The four codecs of Kafka's record batches."""

from collections.abc import Iterator

import cramjam

from worker.kafka.client.batched.unusual import Unusual

UNCOMPRESSED, GZIP, SNAPPY, LZ4, ZSTD = range(5)
_FRAMED = {GZIP: cramjam.gzip, LZ4: cramjam.lz4, ZSTD: cramjam.zstd}
# Java cuts snappy into blocks, after this mark and two version numbers. librdkafka does not.
_JAVA_SNAPPY, _JAVA_HEADER_BYTES = b"\x82SNAPPY\0", 16


class Oversized(Exception):
    """Decompressing has stopped at the limit."""


def decompress(codec: int, payloads: list[memoryview], limit: int) -> bytes:
    """The contents of several batches, end to end. A call costs as much as a hundred records."""
    try:
        if codec == UNCOMPRESSED:
            return b"".join(payloads)
        if codec in _FRAMED:
            return bytes(_FRAMED[codec].decompress(b"".join(payloads), max_output_size=limit))
        if codec == SNAPPY:
            blocks = [block for payload in payloads for block in _snappy_blocks(payload)]
            if sum(map(cramjam.snappy.decompress_raw_len, blocks)) > limit:
                raise Oversized
            return b"".join(map(cramjam.snappy.decompress_raw, blocks))
    except cramjam.OutputLimitExceededError:
        raise Oversized from None
    except cramjam.DecompressionError as error:
        raise Unusual(f"a batch can't be decompressed: {error}") from None
    raise Unusual("a batch has an unknown codec")


def _snappy_blocks(payload: memoryview) -> Iterator[memoryview]:
    if payload[: len(_JAVA_SNAPPY)] != _JAVA_SNAPPY:
        yield payload
        return
    rest = payload[_JAVA_HEADER_BYTES:]
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        if end > len(rest):
            raise Unusual("a snappy block is cut short")
        yield rest[4:end]
        rest = rest[end:]

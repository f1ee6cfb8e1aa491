"""Record batches, written and read plainly. aiokafka's helpers do the codecs and the CRC."""

import io
import struct

from aiokafka import codec
from aiokafka.record.util import calc_crc32c

HEADER = struct.Struct(">qiibIhiqqqhii")
APPEND_TIME, TRANSACTIONAL, CONTROL = 8, 16, 32
ABORT, COMMIT = b"\0\0\0\0", b"\0\0\0\1"
ENCODERS = [
    [bytes],
    [codec.gzip_encode],
    [lambda x: codec.snappy_encode(x, False), lambda x: codec.snappy_encode(x, True, 200)],
    [codec.lz4_encode],
    [codec.zstd_encode],
]


def unsnap(data):
    """Java's version numbers mean nothing to Kafka's clients, but aiokafka insists on them."""
    java = codec.snappy_encode(b"")
    return codec.snappy_decode(java + data[16:] if data[:8] == java[:8] else data)


DECODERS = [bytes, codec.gzip_decode, unsnap, codec.lz4_decode, codec.zstd_decode]


def varint(number):
    bits, out = 2 * number if number >= 0 else -2 * number - 1, bytearray()
    while bits > 127:
        out.append(bits & 127 | 128)
        bits >>= 7
    return bytes([*out, bits])


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def record(delta, key, value, later=0, headers=()):
    body = b"\0" + varint(later) + varint(delta) + sized(key) + sized(value) + varint(len(headers))
    return sized(body + b"".join(sized(name) + sized(data) for name, data in headers))


def batch(offset, last_delta, count, payload, flags=0, epoch=0, producer=-1, times=(0, 0)):
    fields = flags, last_delta, *times, producer, 0, 0, count
    return with_crc(HEADER.pack(offset, 49 + len(payload), epoch, 2, 0, *fields) + payload)


def with_crc(data):
    return data[:17] + calc_crc32c(data[21:]).to_bytes(4) + data[21:]


def read_varint(stream):
    bits = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        bits |= (byte & 127) << shift
        if byte < 128:
            return -(bits + 1) // 2 if bits & 1 else bits // 2
    raise ValueError("too long")


def read_sized(stream):
    if (size := read_varint(stream)) == -1:
        return None
    data = stream.read(size)
    assert len(data) == size
    return data


def read_record(stream):
    body = io.BytesIO(read_sized(stream))
    body.read(1)
    later, delta, key, value = [read(body) for read in (read_varint,) * 2 + (read_sized,) * 2]
    headers = [(read_sized(body), read_sized(body)) for _ in range(read_varint(body))]
    assert not body.read()
    return delta, key, value, later, [(name_of(name), data) for name, data in headers] or None


def name_of(name):
    try:
        return name.split(b"\0")[0].decode()
    except UnicodeDecodeError:
        return "\ufffd"


def read_committed(data, position, aborted):
    """Offset, key, value, timestamp, headers and epoch. Raises if the data is damaged."""
    found, aborted = [], list(aborted)
    while len(data) >= 17 and len(data) >= (end := 12 + int.from_bytes(data[8:12], signed=True)):
        whole, data = data[:end], data[end:]
        offset, _, epoch, magic, _, flags, last, first, greatest, producer, _, _, count = (
            HEADER.unpack_from(whole)
        )
        assert (magic, whole) == (2, with_crc(whole))
        own = [each for each in aborted if each[0] == producer and each[1] <= offset + last]
        if flags & CONTROL:
            if own and count and marker_of(whole) == ABORT[2:]:
                aborted = [each for each in aborted if each not in own]
        elif count and offset + last >= position and not (own and flags & TRANSACTIONAL):
            stream = io.BytesIO(DECODERS[flags & 7](whole[HEADER.size :]))
            for delta, key, value, later, headers in [read_record(stream) for _ in range(count)]:
                time = greatest if flags & APPEND_TIME else first + later
                found.append((offset + delta, key, value, time, headers, epoch))
            assert not stream.read()
    return [each for each in found if each[0] >= position]


def marker_of(whole):
    stream = io.BytesIO(whole[HEADER.size :])
    for _ in range(4):
        read_varint(stream)
    return read_sized(stream)[2:4]

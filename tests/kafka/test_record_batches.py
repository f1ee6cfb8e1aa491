"""The batch parser against what was written, and against a plain parser when that is damaged."""

import random

import pytest

from tests.support import record_batches as plain
from tests.support.record_batches import ENCODERS, batch, record
from tests.support.seeds import seeds
from worker.kafka.client.batched.compression import Oversized
from worker.kafka.client.batched.record_batches import RecordBatches
from worker.kafka.client.batched.unusual import Unusual

NAMES = {b"a": "a", b"": "", "é".encode(): "é", b"\xff": "\ufffd"}


def parsed(data, position=0, aborted=(), count=1000, limit=1 << 20):
    batches, found = RecordBatches(b"..." + data, 3, 3 + len(data), position, list(aborted)), []
    while (records := batches.take(count, limit)) is not None:
        assert 0 < len(records) <= 2 * count
        found += [
            (x.offset, x.key(), x.value(), x.timestamp(), x.headers(), batches.epoch)
            for x in records
        ]
    return found


class Log:
    """Random batches from three transactional producers and a plain one, partly compacted."""

    def __init__(self, pick):
        self.pick, self.batches, self.committed, self.aborted = pick, [], [], []
        self.offset, self.epoch, self.open = pick.choice([0, 1 << 40]), 0, {}
        codecs = pick.sample(range(5), pick.choice([1, 2]))
        for _ in range(pick.randrange(1, 14)):
            producer = pick.choice([-1, 0, 7, 1 << 50])
            self.epoch += pick.random() < 0.1
            if producer in self.open and pick.random() < 0.5:
                self.finish(producer)
            else:
                self.write(producer, pick.choice(codecs))
        for producer in list(self.open):
            self.finish(producer)
        self.committed.sort(key=lambda each: each[0])

    def data(self):
        return self.pick.choice([None, b"", self.pick.randbytes(self.pick.choice([1, 5, 150]))])

    def write(self, producer, codec):
        pick, size = self.pick, self.pick.choice([1, 2, 9])
        flags = codec | pick.choice([0, plain.APPEND_TIME]) | plain.TRANSACTIONAL * (producer >= 0)
        first, greatest = pick.choice([-1, 1_700_000_000_000]), pick.randrange(1 << 42)
        seen = self.committed
        if producer >= 0:
            seen = self.open.setdefault(producer, (self.offset, []))[1]
        records = []
        for delta in (each for each in range(size) if pick.random() < 0.8):
            key, value, later = self.data(), self.data(), pick.choice([0, -5, 1 << 40])
            headers = [(pick.choice([*NAMES]), self.data()) for _ in range(pick.choice([0, 0, 2]))]
            records.append(record(delta, key, value, later, headers))
            time = greatest if flags & plain.APPEND_TIME else first + later
            named = [(NAMES[name], data) for name, data in headers] or None
            seen.append((self.offset + delta, key, value, time, named, self.epoch))
        payload = pick.choice(ENCODERS[codec])(b"".join(records)) if records else b""
        fields = len(records), payload, flags, self.epoch, producer, (first, greatest)
        self.batches.append(batch(self.offset, size - 1, *fields))
        self.offset += size + pick.choice([0, 0, 3])

    def finish(self, producer):
        start, records = self.open.pop(producer)
        marker = self.pick.choice([plain.ABORT, plain.COMMIT])
        if marker == plain.ABORT:
            self.aborted.append((producer, start))
        else:
            self.committed += records
        payload, flags = record(0, marker, bytes(6)), plain.CONTROL | plain.TRANSACTIONAL
        self.batches.append(batch(self.offset, 0, 1, payload, flags, self.epoch, producer))
        self.offset += 1


@pytest.mark.parametrize("seed", seeds(8))
def test_the_committed_records_come_from_any_position_up_to_a_cut(seed):
    pick = random.Random(seed)
    for _ in range(40):
        log = Log(pick)
        data, position = b"".join(log.batches), log.offset - pick.randrange(60)
        expected = [each for each in log.committed if each[0] >= position]
        assert parsed(data, position, log.aborted, pick.choice([1, 3, 1000])) == expected
        assert plain.read_committed(data, position, log.aborted) == expected
        data = data[: pick.randrange(len(data))]
        assert parsed(data, 0, log.aborted) == plain.read_committed(data, 0, log.aborted)


def damaged(pick, data):
    """Most often with a CRC that fits, or nothing else would be tried."""
    data = bytearray(data)
    for _ in range(pick.choice([1, 1, 3])):
        at = pick.randrange(len(data))
        odd = pick.choice([b"\0", b"\1", b"\x7f", b"\xff", b"\xfe" + b"\xff" * 8 + b"\1", b""])
        data[at : at + pick.choice([1, len(odd)])] = pick.choice([odd, pick.randbytes(1)])
    if pick.random() < 0.8:
        data[8:12] = (len(data) - 12).to_bytes(4)
        return plain.with_crc(bytes(data))
    return bytes(data)


@pytest.mark.parametrize("seed", seeds(16))
def test_damaged_batches_are_given_up_or_read_as_the_plain_parser_reads_them(seed):
    pick, given_up, read = random.Random(seed), 0, 0
    for _ in range(10):
        log = Log(pick)
        for _ in range(30):
            batches, at = list(log.batches), pick.randrange(len(log.batches))
            batches[at] = damaged(pick, batches[at])
            data = b"".join(batches)
            try:
                found = parsed(data, 0, log.aborted, pick.choice([1, 1000]))
            except (Unusual, Oversized):
                given_up += 1
            else:
                assert found == plain.read_committed(data, 0, log.aborted)
                read += 1
    assert min(given_up, read) > 20


def test_every_flipped_bit_after_the_epoch_is_noticed():
    data = batch(0, 0, 1, record(0, b"key", b"value"))
    for bit in range(8 * 16, 8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(Unusual, match="format" if bit // 8 == 16 else "CRC"):
            parsed(bytes(flipped))


@pytest.mark.parametrize(
    ("codec", "encode"), [(codec, each) for codec in range(1, 5) for each in ENCODERS[codec]]
)
def test_the_limit_is_for_each_batch_by_itself(codec, encode):
    content = record(0, None, bytes(5000))
    data = b"".join(batch(offset, 0, 1, encode(content), codec) for offset in range(5))
    assert [each[0] for each in parsed(data, limit=len(content))] == list(range(5))
    with pytest.raises(Oversized):
        parsed(data, limit=len(content) - 1)

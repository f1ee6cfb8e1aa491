import json
import re
from random import Random

import pytest

from tests.events.samples import ODD, ORDINARY, json_object, mutated
from tests.events.test_json import FIELD_SETS, outcome
from tests.support.seeds import seeds
from worker.events.json_careful import decode_carefully
from worker.events.json_fast import JsonDecoder
from worker.events.json_layout import LayoutReader

ALMOST = b'01 -01 - 1. .5 -.5 1..2 1.2.3 +1 --1 1e tru nul True " "a "\t" "\x7f" 00.1'.split(b" ")


def taught(record, fields, key_field=0):
    reader = LayoutReader(JsonDecoder(fields).decode, [None] * len(fields), key_field)
    reader.missed(record)
    return reader


def scalar(random):
    kind, sign = random.random(), random.choice([b"", b"", b"-"])
    digits = b"%d" % random.randrange(10 ** random.randint(1, 20))
    if kind < 0.3:
        return sign + digits
    if kind < 0.6:
        point = random.randint(0, len(digits) - 1)
        return sign + (digits[:point] or b"0") + b"." + digits[point:]
    if kind < 0.8:
        return b'"%s"' % bytes(random.choices(b"ab,:} 1", k=random.randint(0, 4)))
    return random.choice(ORDINARY if kind < 0.97 else ODD + ALMOST)


@pytest.mark.parametrize("fields", FIELD_SETS, ids=str)
def test_whatever_matches_a_layout_is_read_as_the_careful_decoder_reads_it(fields):
    matched = 0
    for seed in seeds(150):
        random = Random(f"{fields} {seed}")
        sample = json_object(random)
        if random.random() < 0.3:
            sample = sample.replace(b":", b" : ").replace(b",", b",\n") + b"\r\n"
        if type(outcome(decode_carefully, sample, fields)) is not str:
            continue
        reader = taught(sample, fields)
        for _ in range(20):
            record = re.sub(rb'-0\.0|2\.5|null|true|"t"|1e3', lambda _, r=random: scalar(r), sample)
            if random.random() < 0.2:
                record = mutated(random, record, [b"", b'"', b"\\", b" ", b",", b"}", b"0", b"."])
            if reader.read(record):
                matched += 1
                expected = outcome(decode_carefully, record, fields)
                assert repr(tuple(reader.fields)) == expected, (sample, record)
    assert matched > len(seeds(150))


@pytest.mark.parametrize("value", ALMOST)
@pytest.mark.parametrize("field", ["a", "unread"])
def test_a_value_that_is_almost_json_does_not_match(value, field):
    assert not taught(b'{"a":1}', [field]).read(b'{"a":%s}' % value)


def test_no_part_of_a_record_matches():
    record = b'{"a":"text","b":[-1.5,true],"c":12}'
    reader = taught(record, ["a", "c"])
    assert [end for end in range(len(record) + 1) if reader.read(record[:end])] == [len(record)]
    assert not reader.read(record + b"}")


def test_ordinary_records_match_whatever_their_values_are():
    def record(*values):
        ts, page, user, ms = values
        return json.dumps({"ts": ts, "page": page, "user": {"id": user}, "ms": ms}).encode()

    reader = taught(record(1, "/é", 2, 3), ["page", "ts", "user.id", "ms", "absent"])
    assert reader.read(record(1767225600.125, "/cart", None, -41))
    assert reader.fields == ["/cart", 1767225600.125, None, -41, None]


def test_keys_that_share_a_slot_stay_apart():
    reader = taught(b'{"k":""}', ["k"])
    keys = [f"{number:x}" for number in range(10_000)] * 2
    read = [reader.read(b'{"k":"%s"}' % key.encode()) and reader.fields[0] for key in keys]
    assert read == keys


def test_a_producer_that_changes_its_layout_is_followed():
    reader = taught(b'{"a":1}', ["a"])
    for number in range(10):
        record = b'{"a":7,"field%d":0}' % number
        for _ in range(2500):
            if not reader.read(record):
                reader.missed(record)
        assert reader.read(record)
        assert len(reader.layouts) <= 2

import json
import re
from random import Random

import pytest

from tests.events.samples import ODD, ORDINARY, json_object, mutated, scanned
from tests.events.test_json import FIELD_SETS, outcome
from tests.support.seeds import seeds
from worker.events.json.careful import decode_carefully
from worker.events.json.decoder import JsonDecoder
from worker.words.array import Words

ALMOST = [
    *b'01 -01 - 1. .5 -.5 1..2 1.2.3 +1 --1 1e 1e+ 1.e1 00.1 tru nul fals True " "a'.split(),
    *rb'"\x" "\u12" "\u12g4" "\" [1,] [,1] [1 {"a"} {"a":} {"a":1,} {a:1} {"a":1] [1}'.split(),
    *(b'"\t"', b'"\x1f"', b"\x0c1", b"1 2", b"", b"1}", b'"a""b"'),
]
PIECES = [b"", b"\0", b" ", b"\n", *rb'" \ \u , : { } [ ] 0 . e -'.split()]
LETTERS = [*'abcdefgh,:}] !#\x7f"\\\n/', "é", "語", "\U0001f600"]


def scanner_of(*paths):
    return JsonDecoder(paths).scanner(Words(len(paths), True))


def scalar(random):
    kind, sign = random.random(), random.choice([b"", b"", b"-"])
    digits = b"%d" % random.randrange(10 ** random.randint(1, 21))
    if kind < 0.2:
        return sign + digits
    if kind < 0.5:
        point = random.randint(0, len(digits) - 1)
        exponent = random.choice([b"", b"", b"", b"E+2", b"e%d" % random.randint(-330, 310)])
        return sign + (digits[:point] or b"0") + b"." + digits[point:] + exponent
    if kind < 0.8:
        letters = LETTERS[: random.choice([8, 15, None])]
        text = "".join(random.choices(letters, k=random.randint(0, 40)))
        return json.dumps(text, ensure_ascii=random.random() < 0.5).encode()
    return random.choice(ORDINARY if kind < 0.97 else ODD + ALMOST)


@pytest.mark.parametrize("fields", FIELD_SETS, ids=str)
def test_whatever_is_scanned_is_read_as_the_careful_decoder_reads_it(fields):
    scanner, accepted = scanner_of(*fields), 0
    for seed in seeds(150):
        random = Random(f"{fields} {seed}")
        sample = json_object(random)
        if random.random() < 0.3:
            sample = b" " + re.sub(rb"([:,\[{])(?!\\)", rb"\t\1\n ", sample) + b"\r\n"
        for _ in range(20):
            record = re.sub(rb'-0\.0|2\.5|null|true|"t"|1e3', lambda _, r=random: scalar(r), sample)
            if random.random() < 0.4:
                record = mutated(random, record, PIECES)
            if random.random() < 0.1:
                record = record[: random.randint(0, len(record))] + random.choice([b"", b"}"])
            if found := scanned(scanner, record):
                accepted += 1
                assert found == outcome(decode_carefully, record, fields), record
    assert accepted > len(seeds(150)) or len(set(fields)) < len(fields)


@pytest.mark.parametrize("value", ALMOST)
@pytest.mark.parametrize("field", ["a", "a.a", "unread"])
def test_a_value_that_is_almost_json_is_left_to_the_decoder(value, field):
    for record in (b'{"a":%s}' % value, b'{"a":{"a":%s,"long enough for a vector":1}}' % value):
        assert type(outcome(decode_carefully, record, [field])) is tuple
        assert not scanned(scanner_of(field), record)


@pytest.mark.parametrize("fields", [["a", "b.c", "d", "e"], ["unread"]], ids=str)
def test_no_part_of_a_record_is_accepted_unless_it_is_json(fields):
    record = rb'{"a":"some \"long\" t\u00e9xt","b":{"c":[-1.5e3,true,{}]},"d":false,"e":12.5}'
    scanner = scanner_of(*fields)
    for end in range(len(record)):
        assert not scanned(scanner, record[:end])
        closed = record[:end] + b"}"
        expected = outcome(decode_carefully, closed, fields)
        assert scanned(scanner, closed) == (expected if type(expected) is str else None)


def test_each_byte_ends_a_text_or_not_wherever_it_stands():
    scanner = scanner_of("unread")
    for length in range(34):
        for byte in range(256):
            record = b'{"a":"%s%cz"}' % (b"x" * length, byte)
            assert bool(scanned(scanner, record)) == (byte >= 32 and byte not in b'"\\'), record


@pytest.mark.parametrize("style", [{}, {"ensure_ascii": False}, {"indent": 2}], ids=str)
def test_real_records_are_not_left_to_the_decoder(style):
    wanted = {"page": '/caf\xe9?"q"', "größe": 1.5e-7, "id": 2**64, "tags": ["a", {"b": None}]}
    rest = {"items": [{"n": -1e30, "note": "語\n"}] * 3, "user": {"geo.city": "Oslo", "new": True}}
    scanner = scanner_of(*wanted, "user.geo.city", "user.new", "user.absent")
    record = json.dumps(rest | wanted, **style).encode()
    assert scanned(scanner, record) == repr((*wanted.values(), "Oslo", True, None))
    assert scanned(scanner, b'{"user":null}') == repr((None,) * 7)


def test_keys_that_share_a_slot_stay_apart():
    scanner = scanner_of("k")
    keys = [f"{start}{number:x}" for start in ("", "é", "/products/") for number in range(5000)]
    for key in keys * 2:
        assert scanned(scanner, b'{"k":"%s"}' % key.encode()) == repr((key,))

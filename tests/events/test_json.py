import json
import math
from random import Random

import pytest

from tests.events.samples import json_object, mutated, pipeline_for
from worker.base.errors import Rejected
from worker.events.formats import make_decoder
from worker.events.json import decoder as json_fast
from worker.events.json.careful import decode_carefully, is_too_deep
from worker.events.limits import MAX_RECORD_BYTES

FIELD_SETS = [
    [],
    ["a", "b", "é"],
    ["a.b", "c"],
    ["a.b.c", "a.c", "b.c", "a.b.a"],
    ["a", "a.b", "a.b.c"],
    ["a.b", "a.b.c", "a.a.a"],
    ["a", "a"],
    ["a.", ".a", ""],
    ['say "a"', "a"],
]


def decode(record, *fields):
    return make_decoder(pipeline_for(), fields).decode(record)


def outcome(decode, *arguments):
    try:
        return repr(decode(*arguments))  # tells 1 from 1.0 and True, and lets NaN equal NaN
    except Rejected as rejected:
        return rejected.reason, rejected.detail


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (b'{"a": 1}', 1),
        (b'\xef\xbb\xbf{"a": 1}\r\n', 1),
        (b'{"a": 1, "x": NaN}', 1),
        (b'{"a": 1, "x": "\xff", "y": "\\ud800"}', 1),
        (b'{"a": 1, "x": %s}' % (b"9" * 5000), 1),
        (b'{"a": 2, "a": 1}', 1),
        (b'{"a": NaN}', math.nan),
        (b'{"a": -Infinity}', -math.inf),
        (b'{"a": 1e999}', math.inf),
        (b'{"a": "12.5"}', "12.5"),
        (b'{"a": 18446744073709551617}', 2**64 + 1),
        (b'{"a": %s}' % (b"9" * 4000), 10**4000 - 1),
        (b'{"a": %s}' % (b"9" * 4001), "9" * 4001),
        (b'{"a": "\\ud83d\\ude00"}', "\U0001f600"),
        (b'{"a": "x\\ud83d"}', "x\ufffdd83d"),
        (b'{"a": [{"\\uDC00": "\\uD800"}]}', [{"\ufffddc00": "\ufffdd800"}]),
        (b'{"a": null}', None),
        (b"{}", None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_untidy_json_is_read(record, expected):
    assert repr(decode(record, "a")) == repr((expected,))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"a": {"b": {"c": 1}}}, 1),
        ({"a": {"b": {"c": 1}}, "a.b.c": 2}, 2),
        ({"a": {"b": {"c": 1}}, "a.b.c": None}, 1),
        ({"a": {"b.c": 3}}, 3),
        ({"a.b": {"c": 4}}, 4),
        ({"a": {"b.c": 3}, "a.b": {"c": 4}}, 4),
        ({"a": {"b": {"c": 1}}, "a.b": {"other": 4}}, 1),
        ({"a": {"b": {"c": 1}}, "a.b": "text"}, 1),
        ({"a": {"b": {"c": 1}}, "a.b": {"c": 0}}, 0),
        ({"a": {"b": None}}, None),
        ({"a": None}, None),
        ({"a": "text"}, None),
        ({"a": [{"b": {"c": 1}}]}, None),
    ],
)
def test_the_longest_name_that_leads_to_a_value_wins(record, expected):
    assert decode(json.dumps(record).encode(), "a.b.c") == (expected,)


def test_lone_surrogates_stay_distinct():
    texts = [b"\\ud800", b"\\ud801", b"\\ufffd", b"\\\\ud800", b"?", b""]
    assert len({decode(b'{"a": "%s"}' % text, "a")[0].encode() for text in texts}) == len(texts)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"[1]", "an array"),
        (b"42", "not a JSON object: '42'"),
        (b"null", "not a JSON object"),
        (b'"{\\"a\\": 1}"', "encoded twice"),
        (b'{"a": 1', "not valid JSON"),
        (b'{"a": 1}{"a": 2}', "more follows"),
        (b'{"a": "caf\xe9"}', "'a' is not UTF-8"),
        (b"\x1b[2J", "'\\x1b[2J'"),
        ('{"a": 1}'.encode("utf-16"), "UTF-16"),
        ('{"a": 1}'.encode("utf-16-le"), "UTF-16"),
        (b"\0\0\0\0\x07\x02a", "Schema Registry (schema id 7)"),
    ],
)
def test_a_bad_record_names_its_cause(record, cause):
    reason, detail = outcome(decode, record, "a")
    assert reason == "undecodable"
    assert cause in detail


@pytest.mark.parametrize("field", ["a", "unread"])
def test_nesting_of_128_is_the_limit(field):
    def nested(depth):
        return b'{"a":%s}' % (b"[" * (depth - 1) + b"]" * (depth - 1))

    assert len(decode(nested(128), field)) == 1
    assert outcome(decode, nested(129), field)[0] == "too_large"
    assert outcome(decode, nested(1_000_000), field)[0] == "too_large"


def test_brackets_in_strings_and_side_by_side_are_not_nesting():
    wide = {"a": '\\"' + "[" * 70_001, "b": [["]", {}]] * 30_000}
    assert not is_too_deep(json.dumps(wide).encode())
    assert is_too_deep(json.dumps(wide).encode()[:-1] + b',"c":' + b"[" * 128)


def test_a_record_of_16_mib_is_the_limit():
    record = b'{"a":1}'.ljust(MAX_RECORD_BYTES)
    assert decode(record, "a") == (1,)
    assert outcome(decode, record + b" ", "a")[0] == "too_large"


@pytest.mark.parametrize("fields", FIELD_SETS, ids=str)
def test_the_fast_decoder_agrees_with_the_careful_one(fields):
    random = Random(str(fields))
    decoder = json_fast.JsonDecoder(fields)
    for _ in range(1500):
        record = json_object(random)
        if random.random() < 0.3:
            record = mutated(random, record, [b"", b'"', b"\\", b" ", b",", b"}", b"0", b"e"])
        assert outcome(decoder.decode, record) == outcome(decode_carefully, record, fields), record


@pytest.mark.skipif(json_fast.__file__.endswith(".py"), reason="only compiled code scans")
def test_ordinary_records_stay_on_the_fast_path(monkeypatch):
    monkeypatch.setattr(json_fast, "decode_carefully", None)
    record = {"a": {"b": "12"}, "c": None, "d": "text", "long": "x" * 5000}
    assert decode(json.dumps(record).encode(), "a.b", "c.b", "d.b") == ("12", None, None)


def test_keys_and_paths():
    decoder = make_decoder(pipeline_for(), ["a"])
    assert decoder.key("é".encode()) == "é"
    assert decoder.key(b"\xff\x00") == "0xff00"
    assert decoder.paths(b'{"a": {"b": 1}, "c": []}') == ["a", "c", "a.b"]
    assert decoder.paths(b"{") == []

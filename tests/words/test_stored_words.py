"""Words keep their values, and go to and from MessagePack and JSON as msgspec's objects would."""

import gc
import math
import random
import struct

import msgspec
import pytest
from xxhash import xxh3_64_intdigest

from tests.state.test_log import plan
from tests.support.seeds import seeds
from worker.base.build import COMPILED
from worker.base.errors import StateError
from worker.base.message_pack import pack, unpack
from worker.engine.plan.key_fields import KeyPart
from worker.engine.plan.routing import owner_of
from worker.engine.rows.row_formats import RowJson
from worker.state.log.codec import Codec
from worker.state.log.frames import reading
from worker.words.array import Words
from worker.words.index import Index

LETTERS = 'ab\0\x7f"\\\n ,]né語\U0001f600'
ODD = [None, True, False, -0.0, math.inf, 1e-300, b"\1", [], [1, [None]], {"a": {"b": 1.5}}]


def text(rng):
    length = rng.choice([*range(12), 31, 32, 255, 256, 8191, 8192, 8193, 70_000])
    return "".join(rng.choices(LETTERS[: rng.choice((2, 4, None))], k=min(length, 40))).ljust(
        length, "x"
    )


def value(rng):
    if (kind := rng.random()) < 0.35:
        return rng.choice((1, -1)) * 2 ** rng.randrange(70) + rng.choice((-1, 0, 1))
    if kind < 0.5:
        return struct.unpack("d", rng.randbytes(8))[0]
    return text(rng) if kind < 0.85 else rng.choice(ODD)


def stored_events(rng):
    """A codec, and a batch as msgspec packs it."""
    made = plan({"size": "10s", "every": "event"}, {"v": {"op": "last", "field": "v"}})
    count = rng.choice((1, 15, 16, 40))
    steps = [[rng.randrange(-(2**40), 2**40) >> rng.randrange(40) for _ in range(count)]] * 2
    parts = [[text(rng) for _ in range(count)], [*steps, []], [[value(rng) for _ in range(count)]]]
    return Codec(made.stores[0].items), made.slot_ids, pack(parts)


def test_a_word_gives_back_the_value_that_it_was_made_from():
    for seed in seeds(20):
        rng = random.Random(seed)
        values = [*(value(rng) for _ in range(100)), "\ud800", *ODD]
        words = Words(len(values), True)
        words.fill(values)
        assert repr(words.listed()) == repr(values)


def test_a_batch_comes_back_byte_for_byte():
    for seed in seeds(40):
        codec, slots, data = stored_events(random.Random(seed))
        batch = codec.decode(data, slots)
        assert batch.keys.listed() == unpack(data)[0]
        assert codec.encode(batch) == data


def test_damaged_bytes_are_refused_unless_msgspec_reads_them_alike():
    refused = 0
    for seed in seeds(40):
        rng = random.Random(seed)
        codec, slots, data = stored_events(rng)
        for _ in range(40):
            at = rng.choice((rng.randrange(len(data)), -rng.randrange(1, 30)))
            damaged = data[:at] + rng.choice((b"", rng.randbytes(1) + data[at:][1:]))
            try:
                with reading():
                    again = codec.encode(codec.decode(damaged, slots))
            except StateError:
                refused += 1
            else:
                assert repr(unpack(again)[::2]) == repr(unpack(damaged)[::2])
    assert refused


def test_a_row_is_the_json_of_its_values():
    writer = RowJson({"v": 0, "fixed": 1, "a name of more than 16 bytes": 0}, {"fixed": "é"})
    for seed in seeds(20):
        rng = random.Random(seed)
        for each in (value(rng) for _ in range(100)):
            expected = {"v": each, "fixed": "é", "a name of more than 16 bytes": each}
            assert writer.encode([each, "é"]) == msgspec.json.encode(expected)


def test_a_key_and_its_part_are_owned_by_their_xxh3():
    part = KeyPart("abc", "ac")
    for seed in seeds(200):
        rng = random.Random(seed)
        fields = [rng.choice((None, text(rng), text(rng)[:9])) for _ in "abc"]
        key, kept = (msgspec.json.encode(x) for x in (fields, [fields[0], None, fields[2]]))
        assert part(key.decode()) == kept.decode()
        assert owner_of(key.decode(), 1000, part) == xxh3_64_intdigest(kept) % 1000
        assert owner_of(short := text(rng), 7, None) == xxh3_64_intdigest(short.encode()) % 7


@pytest.mark.parametrize("key", ["", "[", '["a"]', '["a","b"', '["a",1]', '["a","b","c"]', "[n,n]"])
def test_a_stored_key_without_the_fields_is_refused(key):
    with pytest.raises(StateError, match="key fields"):
        KeyPart("ab", "a")(key)


@pytest.mark.skipif(not COMPILED, reason="it is about the compiled classes")
def test_the_collector_never_empties_an_index_that_has_yet_to_free_its_keys():
    assert not gc.is_tracked(Index())

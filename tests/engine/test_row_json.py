"""Rows are written as msgspec would write them."""

import math
import random
import struct

import msgspec

from worker.engine.rows.row_formats import RowJson


def assert_as_msgspec(values):
    writer = RowJson({"value": 0, 'a "name" with é': 1})
    for value in values:
        expected = msgspec.json.encode({"value": value, 'a "name" with é': value})
        assert writer.encode([value, value]) == expected


def test_integers_of_every_length():
    edges = [base**power for base in (2, 10) for power in range(70)]
    assert_as_msgspec(sign * edge + by for edge in edges for by in (-1, 0, 1) for sign in (1, -1))


def test_short_decimals_and_the_floats_beside_them():
    rng = random.Random(1)
    decimals = [
        rng.randrange(10 ** rng.randrange(18)) / 10 ** rng.randrange(9) for _ in range(9999)
    ]
    for number in [*decimals, *(10.0**power for power in range(-9, 23))]:
        assert_as_msgspec(
            [number, -number, math.nextafter(number, 0), math.nextafter(number, 1e99)]
        )


def test_any_float():
    floats = struct.unpack("5000d", random.Random(2).randbytes(8 * 5000))
    assert_as_msgspec([*floats, 0.0, -0.0, math.inf, -math.inf, math.nan])


def test_texts_with_and_without_escapes():
    assert_as_msgspec(["", "x" * 100_000, "😀", *(f"a{chr(code)}b" for code in range(300))])


def test_other_values():
    assert_as_msgspec([None, True, False, [], [1.5, "a"], {"value": "a", "count": 2}])

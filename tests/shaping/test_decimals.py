"""`decimal`, over each of the ways in which Kafka Connect spells one."""

import random
from base64 import b64encode
from decimal import Decimal

import pytest

from tests.pipeline.samples import problem
from tests.shaping.jobs import column, run


def read(values, expression="decimal(amount, 2)"):
    result = run(
        [{"k": f"{at:04}", "amount": value} for at, value in enumerate(values)],
        fields={"v": expression},
        aggregates={"v": {"op": "last", "field": "v"}},
    )
    return [value for _, value in column(result, "k", "v")], result.warnings


def in_base64(cents):
    """As Java's BigInteger gives its bytes."""
    size = (cents + (cents < 0)).bit_length() // 8 + 1
    return b64encode(cents.to_bytes(size, signed=True)).decode()


SPELLINGS = {
    "base64": in_base64,
    "text": lambda cents: str(Decimal(cents).scaleb(-2)),
    "short text": lambda cents: f"{Decimal(cents).scaleb(-2).normalize():f}",
    "number": lambda cents: cents / 100,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_amount_and_no_warning(spelling):
    rng = random.Random(1)
    cents = [150_000, 0, *(rng.randint(-500, 10**7) * rng.choice([1, 100]) for _ in range(300))]
    assert read(map(SPELLINGS[spelling], cents)) == ([each / 100 for each in cents], [])


def test_digits_among_base64_are_base64_and_the_operator_is_told():
    assert in_base64(-2646732) == "1500"
    values, (warning,) = read(["B88=", "1500", "1500"])
    assert values == [19.99, -26467.32, -26467.32]
    assert warning.startswith("fields.v: amount is base64")


def test_base64_after_digits_casts_doubt_on_them_and_the_fix_settles_it():
    values, (warning,) = read(["1500", "B88="])
    assert values == [1500, 19.99]
    assert "an earlier value was read as a plain number. To say which is meant, write" in warning
    assert 'decimal(amount, SCALE, "base64")' in warning
    assert read(["1500", "B88="], 'decimal(amount, 2, "base64")') == ([-26467.32, 19.99], [])


def test_among_both_spellings_digits_are_unusable():
    values, warnings = read(["B88=", "19.99", "1500", "150"])
    assert values == [19.99, 19.99, None, 150]
    assert sorted(warning.split(". ")[0] for warning in warnings) == [
        "fields.v: amount holds both base64 and plain numbers",
        "fields.v: in amount, '1500' may be a plain number or base64, as others are both",
    ]


def test_a_word_among_plain_numbers_is_not_taken_for_base64_in_silence():
    assert "both base64 and plain numbers" in read(["19.99", "none"])[1][0]
    assert read(["19.99", "null", "", "N/A", None]) == ([19.99, None, None, None, None], [])


@pytest.mark.parametrize(
    ("value", "expression", "words"),
    [
        ("$12.50", "decimal(amount, 2)", "in amount, '$12.50' is not a number"),
        ("19.99", 'decimal(amount, 2, "base64")', "in amount, '19.99' is not base64"),
        ("B88=", "decimal(amount, 0.5)", "is no decimal with the scale 0.5"),
        ({"scale": 1, "value": "Dw=="}, "decimal(amount, 2)", "decimal(amount.value, amount.sc"),
    ],
)
def test_what_is_no_decimal_is_reported(value, expression, words):
    values, (warning,) = read([value], expression)
    assert values == [None] and words in warning


def test_no_other_spelling_can_be_asked_for():
    assert 'can only be "base64"' in problem(fields="""{v: 'decimal(a, 2, "hex")'}""")

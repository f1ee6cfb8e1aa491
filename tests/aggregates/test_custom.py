import collections

import pytest

from tests.aggregates.common import fold
from worker.aggregates.custom import Custom, load_custom
from worker.base.errors import ConfigError, TwostackError
from worker.base.message_pack import pack, pack_exactly, unpack
from worker.base.values import Unusable


class Joined:
    def empty(self):
        return ()

    def unit(self, value):
        return (1 / value,)

    def combine(self, a, b):
        return a + b

    def finalize(self, partial):
        return partial


def wrapped(**methods):
    return Custom(type("Changed", (Joined,), methods)(), "mine:Joined", {}, "recent")


def test_a_stored_partial_keeps_its_types():
    value = {"a": (1, [2, {3}]), (4, 5): frozenset([10**30]), 6: b"", "none": None}
    assert unpack(pack_exactly(value)) == value
    assert unpack(pack([(2**64, -(2**63) - 1)])) == [[2**64, -(2**63) - 1]]


def test_an_exception_in_unit_is_an_unusable_value():
    with pytest.raises(Unusable, match="ZeroDivisionError"):
        wrapped().unit(0)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"combine": lambda self, a, b: a[9]}, "combine raised IndexError"),
        ({"finalize": lambda self, a: object()}, "not JSON"),
        ({"unit": lambda self, v: collections.deque([v])}, "add encode and decode"),
    ],
)
def test_any_other_failure_names_the_aggregate(methods, message):
    monoid = wrapped(**methods)
    with pytest.raises(TwostackError, match=f"aggregate recent .*{message}"):
        monoid.finalize(monoid.stored(fold(monoid, [1, 2])))


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("absent", None, "can't import"),
        ("unnamed", "", "has no 'Mine'"),
        ("partial_api", "class Mine:\n  def empty(self): ...", "unit, combine, finalize"),
        ("picky", "def Mine(size): ...", "with its args raised TypeError"),
        ("random", "class Mine: ...", "is taken by"),
    ],
)
def test_a_monoid_that_can_not_be_loaded(tmp_path, monkeypatch, name, source, message):
    monkeypatch.syspath_prepend(tmp_path)
    if source is not None:
        (tmp_path / f"{name}.py").write_text(source)
    with pytest.raises(ConfigError, match=message):
        load_custom(f"{name}:Mine", {}, tmp_path)

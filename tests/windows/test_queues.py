"""Both queues, against recomputation. Joining lists exposes any mistake of order."""

import contextlib
import gc
import math
import random
import weakref

import pytest

import worker
from worker import Daba, Sum, TwoStack
from worker.base.build import COMPILED

both = pytest.mark.parametrize("kind", [TwoStack, Daba])


class Counted:
    def __init__(self):
        self.calls = 0

    def queue(self, kind):
        return kind(list, lambda value: [value], self.combine, tuple)

    def combine(self, a, b):
        self.calls += 1
        return a + b


def walk(seed, steps=3000):
    """True for a push. The window grows and shrinks, to nothing at times."""
    rng, length, bias = random.Random(seed), 0, 0.5
    for step in range(steps):
        if step % 150 == 0:
            bias = rng.choice([0.1, 0.5, 0.9])
        push = length == 0 or rng.random() < bias
        length += 1 if push else -1
        yield push


@both
@pytest.mark.parametrize("seed", range(6))
def test_equals_recomputation(kind, seed):
    queue, held, rng = Counted().queue(kind), [], random.Random(seed)
    for value, push in enumerate(walk(seed)):
        if push:
            queue.push(value)
            held.append(value)
        else:
            queue.pop()
            del held[0]
        assert len(queue) == len(held)
        if seed % 2 or rng.random() < 0.1:
            assert queue.eval() == tuple(held)


@both
def test_an_empty_queue(kind):
    queue = Counted().queue(kind)
    assert (queue.eval(), len(queue)) == ((), 0)
    with pytest.raises(IndexError):
        queue.pop()


@both
def test_a_value_leaves_with_its_window(kind):
    queue = kind.of(Sum())
    for value in (1e20, math.nan, 1.0, 1.0):
        queue.push(value)
    queue.pop()
    queue.pop()
    assert queue.eval() == 2


@pytest.mark.parametrize("window", [10, 100, 1000])
def test_two_stack_makes_three_combines_a_slide_whatever_the_window(window):
    counted = Counted()
    queue = counted.queue(TwoStack)
    for value in range(5000):
        queue.push(value)
        if len(queue) > window:
            queue.pop()
        queue.eval()
    assert 5000 < counted.calls <= 3 * 5000


@pytest.mark.parametrize("seed", range(3))
def test_daba_bounds_the_combines_of_every_operation(seed):
    counted = Counted()
    queue = counted.queue(Daba)

    def cost(operation, *arguments):
        counted.calls = 0
        operation(*arguments)
        return counted.calls

    for push in walk(seed):
        assert cost(queue.push, 1) <= 3 if push else cost(queue.pop) <= 2
        assert cost(queue.eval) <= 1


@both
@pytest.mark.parametrize("seed", range(3))
def test_a_combine_that_raises_leaves_the_queue_whole(kind, seed):
    rng, held, failing = random.Random(seed), [], False

    def combine(a, b):
        if failing and rng.random() < 0.2:
            raise KeyError
        return a + b

    queue = kind(list, lambda value: [value], combine, list)
    for value, push in enumerate(walk(seed, 600)):
        failing = True
        with contextlib.suppress(KeyError):
            if push or not held:
                queue.push(value)
                held.append(value)
            else:
                queue.pop()
                del held[0]
            queue.eval()
        failing = False
        assert (queue.eval(), len(queue)) == (held, len(held))


@both
@pytest.mark.parametrize("misuse", ["pop()", "push(1)", "eval()", "__init__(int, int, max, int)"])
def test_a_function_can_not_use_its_own_queue(kind, misuse):
    queue = kind(int, int, lambda a, b: eval(f"queue.{misuse}", {"queue": queue}), int)
    with pytest.raises(RuntimeError, match="in use"):
        for value in range(3):
            queue.push(value)


@both
def test_values_are_let_go_as_they_leave_and_with_the_queue(kind):
    queue = kind(set, lambda value: {value}, set.union, len)
    values = [Counted() for _ in range(50)]
    alive = weakref.WeakSet(values)
    while values:
        queue.push(values.pop())
    for left in range(49, 20, -1):
        queue.pop()
        assert queue.eval() == len(alive) == left
    del queue
    gc.collect()
    assert not alive


@pytest.mark.parametrize("name", sorted(set(worker.__all__) - {"replay", "replay_on_spark"}))
def test_an_object_that_was_never_set_up_raises_or_works(name):
    """It is a crash of the interpreter that would fail this."""
    kind = getattr(worker, name)
    bare = kind.__new__(kind)
    calls = {"unit": [1], "combine": [1, 1], "finalize": [1], "push": [1], "pop": [], "eval": []}
    for method, arguments in calls.items():
        with contextlib.suppress(Exception):
            getattr(bare, method)(*arguments)
    assert not {"slider", "fold", "merge", "load"} & set(dir(bare)) or not COMPILED

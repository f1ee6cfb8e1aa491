"""Both queues, against recomputation. Joining lists exposes any mistake of order."""

import math
import random

import pytest

from worker import Daba, Sum, TwoStack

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

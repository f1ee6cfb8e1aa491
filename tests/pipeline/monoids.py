"""Users' aggregates, sound and unsound, for the spot checks."""

from collections import Counter


class Total:
    commutative = True

    def empty(self):
        return 0

    def unit(self, value):
        return value

    def combine(self, a, b):
        return a + b

    def finalize(self, total):
        return total


class Tenths(Total):
    """Associative only up to rounding."""

    def unit(self, value):
        return value / 10


class Joined(Total):
    commutative = False

    def __init__(self, **arguments):
        self.arguments = arguments

    def empty(self):
        return ()

    def unit(self, value):
        return (value,)


class Tally(Total):
    def empty(self):
        return Counter()

    def unit(self, value):
        return Counter([str(value)])


class EncodedTally(Tally):
    encode, decode = dict, Counter


class Picky(Total):
    def unit(self, value):
        return value["amount"]


class Halving(Total):
    def empty(self):
        return None

    def combine(self, a, b):
        return b if a is None else a if b is None else (a + b) / 2


class MaxFromZero(Total):
    combine = max


class Extending(Joined):
    def empty(self):
        return []

    def unit(self, value):
        return [value]

    def combine(self, a, b):
        a.extend(b)
        return a


class Draining(Extending):
    combine = Total.combine

    def finalize(self, values):
        return values.pop() if values else None


class Boasting(Joined):
    commutative = True


class Truncating(Total):
    encode, decode = int, int


class MeanOfNothing(Joined):
    def finalize(self, values):
        return sum(values) / len(values)


class Opaque(Total):
    def finalize(self, total):
        return complex(total)


class Crashing(Total):
    def combine(self, a, b):
        raise KeyError("oops")

"""Users' aggregates that expose any mistake in order or in storage."""

import json


class Trail:
    """Concatenation: the result spells out exactly which values were seen, and in what order."""

    def __init__(self, separator=","):
        self.separator = separator

    def empty(self):
        return ""

    def unit(self, value):
        if value == "poison":
            raise ValueError("not this one")
        return f"{value}{self.separator}"

    def combine(self, earlier, later):
        return earlier + later

    def finalize(self, trail):
        return trail


class Members:
    """A set: commutative, and stored through its own encoding."""

    commutative = True

    def empty(self):
        return frozenset()

    def unit(self, value):
        return frozenset([str(value)])

    def combine(self, left, right):
        return left | right

    def finalize(self, members):
        return tuple(sorted(members))  # Not a list, which is what it comes back from storage as.

    def encode(self, members):
        return json.dumps(sorted(members)).encode()

    def decode(self, data):
        return frozenset(json.loads(data))


class Fragile(Trail):
    def finalize(self, trail):
        if "break" in trail:
            raise RuntimeError("broken")
        return trail


class Checksum:
    """Depends on the order of its numbers, stays small, and counts its combines."""

    combines = 0
    PRIME = 2**31 - 1

    def empty(self):
        return 0, 1

    def unit(self, value):
        return value % self.PRIME, 31

    def combine(self, earlier, later):
        Checksum.combines += 1
        return (earlier[0] * later[1] + later[0]) % self.PRIME, earlier[1] * later[1] % self.PRIME

    def finalize(self, total):
        return total[0]

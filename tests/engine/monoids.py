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

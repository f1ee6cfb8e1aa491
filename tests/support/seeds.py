"""Which seeds the property tests run."""

import math
import os


def seeds(count):
    """The first `count`. TWOSTACK_SEEDS may name a share of them, 25%, or a range, 1000:5000."""
    chosen = os.environ.get("TWOSTACK_SEEDS", "100%")
    if chosen.endswith("%"):
        return range(math.ceil(count * float(chosen[:-1]) / 100))
    first, _, stop = chosen.partition(":")
    return range(int(first), int(stop or int(first) + 1))

"""Which seeds the property tests run."""

import os


def seeds(count):
    """The first `count`, or with TWOSTACK_SEEDS=1000:5000 that range."""
    first, _, stop = os.environ.get("TWOSTACK_SEEDS", f"0:{count}").partition(":")
    return range(int(first), int(stop or int(first) + 1))

"""How many records or rows to take at a step."""

_BYTES = 2 << 20
# Enough that the Python around a step is a small part of its cost.
_MOST = 4000
_FIRST = 16


class Portion:
    """A count that keeps any one step from making a transaction large.

    It starts small, since the first ones may be huge, and then follows their size.
    """

    def __init__(self) -> None:
        self.count = _FIRST

    def saw(self, size: int) -> None:
        self.count = max(1, min(_MOST, 4 * self.count, _BYTES // max(size, 1)))

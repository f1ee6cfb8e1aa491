"""A broker in trouble can give a wrong answer, so no loss is concluded from one."""

import time
from collections.abc import Callable

# Together they outlast a refresh of the metadata, which leads away from a deposed broker.
ANSWERS = 7
SECONDS_APART = 1.0


class Doubt:
    """Counts answers in a row that all show the same loss."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._answers = 0
        self._counted_at = 0.0

    @property
    def raised(self) -> bool:
        return self._answers > 0

    @property
    def may_ask(self) -> bool:
        """Whether another answer would count."""
        return not self.raised or self._clock() - self._counted_at >= SECONDS_APART

    def confirms(self) -> bool:
        """Takes an answer that shows the loss. Gives whether it can now be believed."""
        if self.may_ask:
            self._answers += 1
            self._counted_at = self._clock()
        return self._answers >= ANSWERS

    def clear(self) -> None:
        self._answers = 0

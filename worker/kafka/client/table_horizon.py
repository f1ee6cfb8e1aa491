"""How far back the versions in topic tables are kept."""

from collections.abc import Callable
from concurrent.futures import Future

from confluent_kafka import KafkaException

from worker.base.background import in_background
from worker.kafka.client.errors import ClientErrors, error_of

# Before the oldest unread record too, since a partition's timestamps are only roughly in order.
KEPT_MS = 3_600_000
_RENEW_MS = 60_000


class TableHorizon:
    """`time` is an hour before the clock, or before the oldest unread record if there is one."""

    def __init__(
        self, oldest_unread: Callable[[], int], clock: Callable[[], int], errors: ClientErrors
    ) -> None:
        """`oldest_unread` blocks, and may raise KafkaException."""
        self._oldest_unread, self._clock, self._errors = oldest_unread, clock, errors
        self._answer: Future[int] | None = None
        self._asked_at = clock()
        self._hear(oldest_unread())

    def renew(self, has_expired: Callable[[int], bool]) -> None:
        """Asks anew in the background, but only if a later horizon would free something."""
        now = self._clock()
        if self._answer is None:
            if abs(now - self._asked_at) >= _RENEW_MS and has_expired(now - KEPT_MS):
                self._answer, self._asked_at = in_background(self._oldest_unread), now
        elif self._answer.done():
            answer, self._answer = self._answer, None
            try:
                self._hear(answer.result())
            except KafkaException as exception:
                self._errors.on_error(error_of(exception))  # and the versions stay meanwhile

    def _hear(self, oldest_unread: int) -> None:
        self.time = min(self._asked_at, oldest_unread) - KEPT_MS

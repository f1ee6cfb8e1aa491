"""The batch reader. Like a scanner, it handles the ordinary case and gives up on the rest."""

import logging
import time
from dataclasses import dataclass

from confluent_kafka import KafkaError

from worker.engine.messages import Place
from worker.kafka.client.batched.fetches import Fetches, FetchPosition
from worker.kafka.client.batched.heap import keep_memory_for
from worker.kafka.client.batched.options import options_of
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.portable import PortableReader
from worker.kafka.client.transport import Run, Settings

_SHORTEST_STAY_SECONDS, _LONGEST_STAY_SECONDS = 1.0, 256.0
_WORRYING_STAY_SECONDS = 32.0
_GLANCE_SECONDS = 0.02  # how long one source of records goes unattended for the other
_HEAR_SECONDS = 0.25  # between polls of a consumer that has only errors and a log to give


@dataclass(slots=True)
class _Stay:
    """Of a partition with the consumer."""

    offset: int
    epoch: int | None
    until: float
    is_vouched: bool = False  # the consumer has found that the log holds that offset


class BatchReader:
    """What it gives up on, confluent-kafka's consumer reads from the same offset, for a while.

    That while doubles each time that the batch reader gets nowhere. Raises Unsupported.
    """

    def __init__(self, settings: Settings) -> None:
        options = options_of(settings)
        keep_memory_for(options.most_bytes)
        self._errors: ClientErrors = settings["logger"]
        self._consumer = PortableReader(settings)
        self._fetches = Fetches(options)
        self._stays: dict[Place, _Stay] = {}
        self._last_stay: dict[Place, float] = {}  # in seconds
        self._heard_at = self._exchanged_at = 0.0
        self._is_busy = False  # the consumer had records when it was last read

    def start(self, place: Place, offset: int, epoch: int | None) -> None:
        self._fetches.start(place, offset, epoch)

    def stop(self, place: Place) -> None:
        self._fetches.stop(place)
        if self._stays.pop(place, None):
            self._consumer.stop(place)

    def close(self) -> None:
        self._fetches.close()
        self._consumer.close()

    def read(self, count: int, seconds: float) -> list[Run]:
        fetches, runs, wanted = self._fetches, [], count
        now = time.monotonic()
        deadline = now + seconds
        while True:
            was_dry = not fetches.has_records
            if was_dry or now - self._exchanged_at > _GLANCE_SECONDS:
                glance = 0 if self._is_busy else _GLANCE_SECONDS
                fetches.exchange(deadline, glance if self._stays else seconds)
                now = self._exchanged_at = time.monotonic()
            taken = fetches.take(count)
            while fetches.given_up:
                self._hand_over(*fetches.given_up.pop(), now)
            if self._stays or now - self._heard_at > _HEAR_SECONDS:
                taken += self._read_consumer(count, now)
            runs += taken
            wanted -= sum(len(run.records) for run in taken)
            if wanted <= 0 or (was_dry and now >= deadline):
                return runs

    def _read_consumer(self, count: int, now: float) -> list[Run]:
        runs, self._heard_at = self._consumer.read(count, 0), now
        self._is_busy = any(run.records for run in runs)
        for run in runs:
            if stay := self._stays.get(run.place):
                stay.is_vouched = not run.error or run.error.code() == KafkaError._PARTITION_EOF
                if stay.is_vouched and (after := run.offset + bool(run.records)) > stay.offset:
                    stay.offset, stay.epoch = after, run.epoch
        for place, stay in list(self._stays.items()):
            if stay.is_vouched and now >= stay.until:
                self.stop(place)
                self.start(place, stay.offset, stay.epoch)
        return runs

    def _hand_over(self, at: FetchPosition, reason: str, now: float) -> None:
        last = 0 if at.is_working else self._last_stay.get(at.place, 0)
        seconds = min(max(_SHORTEST_STAY_SECONDS, 2 * last), _LONGEST_STAY_SECONDS)
        self._last_stay[at.place] = seconds
        self._stays[at.place] = _Stay(*at.given, now + seconds)
        self._consumer.start(at.place, *at.given)
        self._errors.logger.log(
            logging.WARNING if seconds == _WORRYING_STAY_SECONDS else logging.DEBUG,
            "the batch reader leaves %s partition %d to the portable one for now, because %s",
            *at.place,
            self._errors.scrub(reason),
        )

"""Where each partition's leader is. aiokafka's own client would create the topics it asks about."""

from collections.abc import Collection

from aiokafka.protocol.metadata import MetadataRequest

from worker.engine.messages import Place
from worker.kafka.client.batched.channels import Channel, Channels
from worker.kafka.client.batched.options import Address, FetchOptions
from worker.kafka.client.batched.unusual import Unusual

_TIMEOUT_MS = 3_000
_RETRY_SECONDS = 1.0


class Leaders:
    """Asks one broker from time to time, and the next when that one fails."""

    def __init__(self, channels: Channels, options: FetchOptions) -> None:
        self.of: dict[Place, Address] = {}
        self.due = 0.0  # when to ask again
        self._channels, self._options = channels, options
        self._brokers = list(options.bootstrap)
        self._channel = Channel(channels, self._brokers[0], _TIMEOUT_MS)
        self._asked: list[Place] = []

    def follow(self, places: Collection[Place], now: float) -> dict[Place, str]:
        """Gives those whose leaders can't be found, and why."""
        missing = self._hear(now) if self._channel.is_answered else {}
        if places and now >= self.due and not self._channel.request:
            self._asked = list(places)
            self.due = now + max(_RETRY_SECONDS, self._options.refresh_ms / 1000)
            topics = list({topic for topic, _ in places})
            self._channel.send(MetadataRequest(topics, allow_auto_topic_creation=False))
        return missing

    def _hear(self, now: float) -> dict[Place, str]:
        reason = "no broker names its leader"
        try:
            answer = self._channel.answer()
        except Unusual as error:
            reason, self.due = str(error), min(self.due, now + _RETRY_SECONDS)
            self._channel.close()
            self._brokers.append(self._brokers.pop(0))
            self._channel = Channel(self._channels, self._brokers[0], _TIMEOUT_MS)
        else:
            brokers = {node: (host, port) for node, host, port, *_ in answer.brokers}
            known = [self._channel.address, *brokers.values(), *self._options.bootstrap]
            self._brokers = list(dict.fromkeys(known))
            self.of = {
                (topic, partition): brokers[leader]
                for _, topic, *_, partitions in answer.topics
                for _, partition, leader, *_ in partitions
                if leader in brokers
            }
        return {place: reason for place in self._asked if place not in self.of}

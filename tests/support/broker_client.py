"""What a test can do with a cluster of which it has only the address."""

import contextlib
import logging
import uuid

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from tests.support.waiting import wait_until

# librdkafka complains of every refused connection while a broker starts.
SILENT = logging.Logger("silent", logging.CRITICAL + 1)


class BrokerClient:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self._admin = None

    @property
    def config(self):
        """Client properties for the plain listener."""
        return {"bootstrap.servers": self.bootstrap}

    @property
    def admin(self):
        if self._admin is None:
            quick = {"reconnect.backoff.max.ms": 200, "topic.metadata.refresh.interval.ms": 2000}
            self._admin = AdminClient(self.config | quick, logger=SILENT)
        return self._admin

    def create_topic(self, name=None, partitions=1, config=None, *, on=None):
        """Create a topic, under a fresh name by default, and return the name once it is led.

        Every node has a replica, unless `on` lists those that do, the leader first.
        """
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        placed = {"replica_assignment": [[node.id for node in on]] * partitions} if on else {}
        topic = NewTopic(name, partitions, config=config or {}, **placed)
        self.admin.create_topics([topic])[name].result(60)

        def led():
            found = self.admin.list_topics(name, timeout=10).topics[name].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        wait_until(led, f"leaders of {name}")
        return name

    def wait_until_in_sync(self):
        """Until every replica of every partition has caught up."""

        def in_sync():
            with contextlib.suppress(KafkaException):
                topics = self.admin.list_topics(timeout=2).topics.values()
                found = [each for topic in topics for each in topic.partitions.values()]
                return all(len(each.isrs) == len(each.replicas) for each in found)

        wait_until(in_sync, "the replicas to catch up", timeout=180, interval=0.3)

    def rebalance_leaders(self):
        """Give each node back the partitions that it led, as Kafka does every five minutes."""

        def balanced():
            with contextlib.suppress(KafkaException):
                self.admin.elect_leaders(ElectionType.PREFERRED).result()
                topics = self.admin.list_topics(timeout=2).topics.values()
                found = [each for topic in topics for each in topic.partitions.values()]
                return all(each.leader == each.replicas[0] for each in found)

        wait_until(balanced, "the preferred leaders", interval=0.5)

    def members_of(self, group):
        return self.admin.describe_consumer_groups([group])[group].result().members

    def configure_group(self, group, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("group", group, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

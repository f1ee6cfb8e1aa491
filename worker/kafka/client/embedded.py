"""librdkafka's mock cluster, for the demo. It keeps nothing and does not enforce transactions."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_cluster() -> Iterator[str]:
    """One broker in this process, on a free loopback port. Gives its address."""
    # The cluster lives as long as the client that asked for it.
    with closing(Producer({"test.mock.num.brokers": 1, "log_level": 3})) as host:
        (broker,) = host.list_topics(timeout=30).brokers.values()
        yield f"{broker.host}:{broker.port}"

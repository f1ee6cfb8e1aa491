from types import SimpleNamespace
from unittest.mock import Mock

from confluent_kafka import KafkaError, KafkaException

from worker.kafka.run.transaction import Outcome, Transaction, Writer


def test_a_producer_is_told_to_abort_before_it_is_destroyed():
    """Otherwise librdkafka fails an assertion, once in a few hundred failed commits."""
    failing, successor = producers = [Mock(), Mock()]
    for each in producers:
        each.take_ends.return_value = {}
        each.abort_transaction.side_effect = KafkaException(KafkaError(KafkaError._TIMED_OUT))
    failing.begin_transaction.side_effect = KafkaException(KafkaError(KafkaError.REQUEST_TIMED_OUT))
    clients = Mock(transaction_timeout=5000, record_writer=Mock(side_effect=producers))
    clients.errors.scrub = str
    writer = Writer(
        clients,
        SimpleNamespace(names=None, sink_partitions=1, record_bytes={"out": 1000}),
        lambda: None,
    )
    assert writer.commit(Transaction(), None) is Outcome.ABORTED
    writer.close()
    for each in (failing, successor):
        assert [name for name, *_ in each.method_calls[-2:]] == ["abort_transaction", "discard"]

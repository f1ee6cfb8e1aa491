from types import SimpleNamespace

from confluent_kafka import KafkaError, KafkaException

from tests.pipeline.samples import pipeline_text
from worker.kafka.clients import Clients
from worker.kafka.topics import Layout, Names
from worker.kafka.transaction import Outcome, Writer
from worker.pipeline.load import parse_pipeline


def test_a_failed_transaction_is_ended_and_its_id_never_commits_again(monkeypatch):
    calls, failures = [], [KafkaError(KafkaError._TIMED_OUT)]

    def producer(settings):
        name = settings["transactional.id"]

        def send_offsets(*arguments):
            if failures:
                raise KafkaException(failures.pop())

        return SimpleNamespace(
            init_transactions=lambda seconds: calls.append(("init", name)),
            commit_transaction=lambda seconds: calls.append(("commit", name)),
            send_offsets_to_transaction=send_offsets,
            **dict.fromkeys(("begin_transaction", "poll", "purge"), lambda *_, **__: None),
        )

    monkeypatch.setattr("worker.kafka.clients.Producer", producer)
    pipeline = parse_pipeline(pipeline_text(kafka="{bootstrap.servers: never-contacted}"))
    writer = Writer(Clients(pipeline), Layout(Names(pipeline), {}, {"out": 1000}), lambda: None)
    assert [writer.commit([], None) for _ in range(2)] == [Outcome.ABORTED, Outcome.COMMITTED]
    old, new = calls[0][1], calls[-1][1]
    assert old != new
    assert calls == [("init", old), ("init", old), ("init", new), ("commit", new)]

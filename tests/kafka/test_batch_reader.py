"""The batch reader beside confluent-kafka's consumer, on real brokers."""

import asyncio
import base64
import itertools
import json
import logging
import random
import ssl
import time
import uuid
from contextlib import ExitStack, closing

import pytest
from aiokafka.conn import create_conn
from aiokafka.protocol import types
from aiokafka.protocol.api import Request, RequestStruct, Response
from confluent_kafka import KafkaError, TopicPartition

from tests.kafka.test_signin import OAUTHBEARER, without_login
from tests.pipeline.samples import loaded
from tests.support.broker import PASSWORD, USER
from tests.support.certificates import self_signed
from tests.support.topics import new_producer, offsets_of, read_topic
from tests.support.transports import use
from tests.support.waiting import free_port, wait_until
from worker.kafka.client.batched import fetches
from worker.kafka.client.batched.channels import Channel
from worker.kafka.client.batched.options import options_of
from worker.kafka.client.batched.reader import BatchReader
from worker.kafka.client.batched.unusual import Unusual
from worker.kafka.client.clients import Clients
from worker.kafka.client.portable import PortableReader

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
TOKEN_LIFE = 4


class Reading:
    """All that one reader has given, from the start of each place."""

    def __init__(self, reader, places):
        self.reader, self.errors, self.ends, self.last = reader, [], {}, {}
        self.records = {place: [] for place in places}
        for place in places:
            reader.start(place, 0, None)

    def read(self):
        for run in self.reader.read(50, 0.02):
            if not run.error:
                self.records[run.place] += [
                    (x.offset, x.key(), x.value(), x.timestamp(), x.headers()) for x in run.records
                ]
                self.last[run.place] = run.offset, run.epoch
            elif run.error.code() == KafkaError._PARTITION_EOF:
                self.ends[run.place] = run.offset
            else:
                self.errors.append(run.error)
        return self

    def to(self, *ends):
        wanted = dict(zip(self.records, ends, strict=True))
        wait_until(lambda: self.read().ends == wanted, f"the ends {ends}", interval=0)
        return self.records

    def error(self):
        return wait_until(lambda: self.read().errors, "an error", interval=0)[0]


@pytest.fixture
def reading(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "twostack")
    with ExitStack() as readers:

        def begin(kind, kafka, *places, **keys):
            use(monkeypatch, reader=kind)
            clients = Clients(loaded(name=f"g{uuid.uuid4().hex}", kafka=str(kafka), **keys))
            reader = readers.enter_context(closing(clients.record_reader()))
            assert isinstance(reader, kind)
            return Reading(reader, places)

        yield begin


@pytest.fixture
def both(reading):
    return lambda *given: [reading(kind, *given) for kind in (BatchReader, PortableReader)]


def handovers(caplog):
    return [line for line in caplog.messages if "the batch reader leaves" in line]


def same(readings, *ends):
    ours, theirs = (each.to(*ends) for each in readings)
    assert ours == theirs
    assert readings[0].last == readings[1].last
    return [each for records in ours.values() for each in records]


def send(broker, topic, values, **settings):
    producer = new_producer(broker, **settings)
    for value in values:
        producer.produce(topic, b"%d" % value)
    assert producer.flush(60) == 0


def numbers(records):
    return [int(value) for _, _, value, _, _ in records]


@pytest.mark.parametrize("time_type", ["CreateTime", "LogAppendTime"])
def test_every_codec_in_tiny_and_large_batches(broker, both, caplog, time_type):
    config = {"message.timestamp.type": time_type, "retention.ms": "-1"}
    # Where the broker compresses, the batches are as Java writes them.
    topics = [broker.create_topic(config=config | {"compression.type": x}) for x in CODECS[1:]]
    topics.append(broker.create_topic(config=config))
    pick, count = random.Random(1), 0

    def data():
        return pick.choice([None, b"", b"compressible" * pick.choice([1, 30])])

    for codec, size in itertools.product(CODECS, [2, 10_000]):
        producer = new_producer(broker, **{"compression.type": codec, "batch.num.messages": size})
        for _ in range(40 if size == 2 else 300):
            count += 1
            headers = [(pick.choice("aé"), data()) for _ in range(pick.randrange(3))]
            for topic in topics:
                producer.produce(topic, data(), data(), timestamp=count, headers=headers)
        assert producer.flush(60) == 0
    small = broker.config | {"max.partition.fetch.bytes": 3000}  # so that fetches end mid-batch
    records = same(both(small, *((topic, 0) for topic in topics)), *[count] * 5)
    assert len(records) == 5 * count
    assert all((stamp <= count) == (time_type == "CreateTime") for _, _, _, stamp, _ in records)
    assert not handovers(caplog)


@pytest.mark.parametrize("fetch_bytes", [200, 1 << 20])
def test_aborted_and_open_transactions_of_several_producers(broker, both, caplog, fetch_bytes):
    topic, pick, committed = broker.create_topic(), random.Random(2), []
    ids = [{"transactional.id": f"{topic}-{n}", "retry.backoff.ms": 5} for n in range(3)]
    pending = {n: (new_producer(broker, **each), []) for n, each in enumerate(ids)}
    for producer, _ in pending.values():
        producer.init_transactions(60)

    def write(producer, values, number):
        if not values:
            producer.begin_transaction()
        producer.produce(topic, b"%d" % number)
        producer.flush(60)
        values.append(number)

    def finish(producer, values, commits):
        if values:
            (producer.commit_transaction if commits else producer.abort_transaction)(60)
        committed.extend(values * commits)
        values.clear()

    for number in range(60):
        write(*(chosen := pending[pick.randrange(3)]), number)
        if pick.random() < 0.4:
            finish(*chosen, pick.random() < 0.5)
    for each in pending.values():
        finish(*each, False)
    read_topic(broker, topic)  # which waits for the markers
    stable = offsets_of(broker, topic)[0]
    write(*pending[0], 60)
    write(*pending[1], 61)
    finish(*pending[1], True)
    readings = both(broker.config | {"max.partition.fetch.bytes": fetch_bytes}, (topic, 0))
    assert numbers(same(readings, stable)) == sorted(committed)[:-1]
    finish(*pending[0], False)
    assert numbers(same(readings, stable + 4)) == sorted(committed)
    assert not handovers(caplog)


def test_a_compacted_log_with_tombstones(broker, both, caplog):
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    topic, producer = broker.create_topic(config=eager), new_producer(broker)
    rounds = itertools.count()

    def has_gaps():
        own = next(rounds)
        for number in range(20):
            key = b"%d" % (number if number % 7 else 100 * own + number)
            producer.produce(topic, None if number == 14 else b"value", key)
        assert producer.flush(60) == 0
        return len(read_topic(broker, topic)) < 20 * own - 20

    wait_until(has_gaps, "compaction")
    end = offsets_of(broker, topic)[0]

    def agree():  # the cleaner may still be at work between the two
        ours, theirs = (each.to(end)[topic, 0] for each in both(broker.config, (topic, 0)))
        return ours == theirs and ours

    records = wait_until(agree, "the same records", timeout=20)
    assert len(records) < end
    assert None in [value for _, _, value, _, _ in records]
    assert not handovers(caplog)


def test_a_position_that_retention_has_passed(broker, both):
    send(broker, topic := broker.create_topic(), range(10))
    for answer in broker.admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        answer.result(60)
    for each in both(broker.config, (topic, 0)):
        assert each.error().code() == KafkaError._AUTO_OFFSET_RESET
        each.reader.stop((topic, 0))
        each.reader.start((topic, 0), 7, 0)
        assert numbers(each.to(10)[topic, 0]) == [7, 8, 9]


def test_what_is_given_up_is_read_once_and_then_the_batch_reader_resumes(
    broker, reading, caplog, monkeypatch
):
    topic, parse, parsed = broker.create_topic(), fetches.RecordBatches, []

    def parse_some(*arguments):
        parsed.append(arguments)
        if len(parsed) in (3, 4, 6):
            raise Unusual("a batch has an old or unknown format")
        return parse(*arguments)

    monkeypatch.setattr(fetches, "RecordBatches", parse_some)
    monkeypatch.setattr("worker.kafka.client.batched.reader._SHORTEST_STAY_SECONDS", 0.01)
    ours, producer, sent = reading(BatchReader, broker.config, (topic, 0)), new_producer(broker), []

    def has_resumed():
        sent.append(len(sent))
        producer.produce(topic, b"%d" % sent[-1])
        return ours.read() and len(parsed) > 8

    wait_until(has_resumed, "more fetches", interval=0)
    assert numbers(ours.to(len(sent))[topic, 0]) == sent
    assert len(handovers(caplog)) == 3


def test_a_backlog_starves_no_other_topic(broker, reading):
    long, short = broker.create_topic(partitions=2), broker.create_topic()
    producer = new_producer(broker, **{"batch.num.messages": 1})
    for topic, count in ((long, 20), (short, 1)):
        for _ in range(count):
            producer.produce(topic, bytes(300_000), partition=int(topic == long))
    assert producer.flush(60) == 0
    small = broker.config | {"fetch.max.bytes": 400_000}
    reader, order = reading(BatchReader, small, (long, 0), (long, 1), (short, 0)).reader, []

    def has_come():
        order.extend(run.place[0] for run in reader.read(1, 0.02) if run.records)
        return short in order

    wait_until(has_come, "the short topic", interval=0)
    assert order.index(short) == 1


def test_reads_that_may_not_wait_are_full_to_the_end_of_a_backlog(broker, reading, monkeypatch):
    monkeypatch.setattr(fetches, "_BACKLOG_GRACE_SECONDS", 60)
    send(broker, topic := broker.create_topic(), range(100), **{"batch.num.messages": 1})
    small = broker.config | {"max.partition.fetch.bytes": 500}
    reader = reading(BatchReader, small, (topic, 0)).reader
    runs = wait_until(lambda: reader.read(1, 0.02), "the first record", interval=0)
    for _ in range(99):
        runs += reader.read(1, 0)
    assert [run.offset for run in runs if run.records] == list(range(100))


def test_a_batch_that_decompresses_past_the_limit(broker, reading):
    topic, producer = broker.create_topic(), new_producer(broker, **{"compression.type": "zstd"})
    producer.produce(topic, bytes(6_000_000))
    assert producer.flush(60) == 0
    low = broker.config | {"receive.message.max.bytes": 5_000_000}
    error = reading(BatchReader, low, (topic, 0)).error()
    assert error.code() == KafkaError._BAD_COMPRESSION
    assert "over 5,000,000 bytes. Raise kafka.receive.message.max.bytes" in error.str()
    assert reading(BatchReader, broker.config, (topic, 0)).to(1)[topic, 0][0][2] == bytes(6_000_000)


class QuotaAnswer(Response):
    API_KEY, API_VERSION, SCHEMA = 49, 0, types.Schema()


class QuotaStruct(RequestStruct):
    """AlterClientQuotas for one client id, which neither library has."""

    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, QuotaAnswer
    _TEXT = types.String()
    _ENTITY = types.Array(("type", _TEXT), ("name", _TEXT))
    _CHANGES = types.Array(("key", _TEXT), ("value", types.Float64), ("remove", types.Boolean))
    SCHEMA = types.Schema(
        ("entries", types.Array(("entity", _ENTITY), ("changes", _CHANGES))),
        ("only_checks", types.Boolean),
    )


def set_quota(broker, client_id, rate):
    class Quota(Request[QuotaStruct]):
        API_KEY = 49

        def build(self, kind):
            return kind(
                [([("client-id", client_id)], [("consumer_byte_rate", rate, False)])], False
            )

    async def ask():
        connection = await create_conn(*options_of(broker.config).bootstrap[0])
        await connection.send(Quota())
        await connection.close()

    asyncio.run(ask())


def test_no_fetch_is_sent_while_a_quota_forbids_it(broker, reading, monkeypatch, caplog):
    topic, producer = broker.create_topic(), new_producer(broker, **{"batch.num.messages": 1})
    set_quota(broker, topic, 100_000)
    for _ in range(40):
        producer.produce(topic, bytes(30_000))
    assert producer.flush(60) == 0
    answer, send_request, barred, early = Channel.answer, Channel.send, {}, []

    def note_answer(channel):
        heard = answer(channel)
        if heard.throttle_time_ms:
            barred[channel] = time.monotonic() + heard.throttle_time_ms / 1000 / 2
        return heard

    def note_request(channel, request):
        early.append(time.monotonic() < barred.get(channel, 0))
        send_request(channel, request)

    monkeypatch.setattr(Channel, "answer", note_answer)
    monkeypatch.setattr(Channel, "send", note_request)
    limited = broker.config | {"client.id": topic, "max.partition.fetch.bytes": 100_000}
    assert len(reading(BatchReader, limited, (topic, 0)).to(40)[topic, 0]) == 40
    assert barred
    assert not any(early)
    assert not handovers(caplog)


def test_a_new_leader_a_truncated_log_and_a_damaged_one(start_broker, both, caplog):
    broker = start_broker(size=2, controller_apart=True)
    first, second = broker.nodes
    risky = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    topic = broker.create_topic(config=risky, on=[first, second])
    readings, place = both(broker.config, (topic, 0)), (topic, 0)
    send(broker, topic, range(10))
    same(readings, 10)
    first.stop()
    send(broker, topic, range(10, 20))
    ours = readings[0]

    def has_resumed():
        was_away = bool(ours.reader._stays)
        ours.ends.clear()
        return ours.read().ends and not (was_away or ours.reader._stays)

    wait_until(has_resumed, "the batch reader to find the end", interval=0)
    assert handovers(caplog)
    caplog.clear()
    send(broker, topic, range(20, 30))
    assert numbers(same(readings, 30)) == list(range(30))
    assert not handovers(caplog)

    offset, epoch = ours.last[place]
    for each in readings:
        each.reader.stop(place)
    second.stop()
    first.start()  # with only the first ten
    send(broker, topic, range(100, 130), **{"batch.num.messages": 1})
    for each in both(broker.config):
        each.reader.start(place, offset + 1, epoch)
        assert "truncation" in each.error().str()
    assert "its leader has changed" in handovers(caplog)[-1]

    caplog.clear()
    assert numbers(same(both(broker.config, place), 40)) == [*range(10), *range(100, 130)]
    assert not handovers(caplog)
    (segment,) = first.folder.glob(f"**/{topic}-0/*.log")
    with segment.open("r+b") as file:
        file.seek(-2, 2)
        file.write(b"8")
    for each in both(broker.config, place):
        assert "CRC" in each.error().str()
        assert numbers(each.records[place]) == [*range(10), *range(100, 129)]


def token():
    expiry = time.time() + TOKEN_LIFE
    parts = [json.dumps(x).encode() for x in ({"alg": "none"}, {"sub": "worker", "exp": expiry})]
    return "".join(base64.urlsafe_b64encode(x).decode().rstrip("=") + "." for x in parts), expiry


def test_each_way_to_sign_in_and_an_expired_token(start_broker, reading, caplog, tmp_path):
    key, certificate = self_signed()
    (tmp_path / "key").write_bytes(key)
    (tmp_path / "certificate").write_bytes(certificate)
    settings = OAUTHBEARER | {
        "sasl.enabled.mechanisms": "OAUTHBEARER,PLAIN,SCRAM-SHA-256",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'user_{USER}="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": certificate.decode().replace("\n", "\\n"),
    }
    broker = start_broker(secure=True, settings=settings)
    send(broker, topic := broker.create_topic(), range(5))
    own = {f"ssl.{name}.location": str(tmp_path / name) for name in ("key", "certificate")}
    scram, place = broker.secure_config | own, (topic, 0)
    for kafka in (scram, scram | {"sasl.mechanism": "PLAIN"}):
        assert numbers(reading(BatchReader, kafka, place).to(5)[place]) == list(range(5))
    ours = reading(BatchReader, without_login(broker) | own, place, oauth=f"{__name__}:token")
    ours.to(5)
    expired = token()[1] + 1
    wait_until(lambda: ours.read() and time.time() > expired, "the first token's end", interval=0)
    send(broker, topic, range(5, 10))
    assert numbers(ours.to(10)[place]) == list(range(10))
    assert not handovers(caplog)

    for wrong, reason in [
        ({"ssl.ca.location": str(tmp_path / "certificate")}, "CERTIFICATE_VERIFY_FAILED"),
        ({"sasl.password": "hunter2"}, "Authentication"),
    ]:
        caplog.clear()
        refused = reading(BatchReader, scram | wrong, place)
        (said,) = wait_until(lambda x=refused: x.read() and handovers(caplog), "a refusal")
        assert reason in said
        assert "hunter2" not in caplog.text
        assert not refused.records[place]


@pytest.mark.parametrize(
    ("kafka", "reason"),
    [
        ({"client.rack": "a"}, "it can't honour client.rack"),
        ({"ssl.cipher.suites": "AES256-SHA"}, "it can't honour ssl.cipher.suites"),
        ({"broker.address.family": "v4"}, "it can't honour broker.address.family"),
        ({"socket.receive.buffer.bytes": 9000}, "it can't honour socket.receive.buffer.bytes"),
        ({"fetch.min.bytes": "010"}, "that value of fetch.min.bytes"),
        (
            {
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "OAUTHBEARER",
                "enable.sasl.oauthbearer.unsecure.jwt": "true",
            },
            "it can't honour enable.sasl.oauthbearer.unsecure.jwt",
        ),
    ],
)
def test_the_log_says_which_property_rules_it_out(monkeypatch, caplog, kafka, reason):
    caplog.set_level(logging.INFO, "twostack")
    use(monkeypatch, reader=BatchReader)
    clients = Clients(loaded(kafka=str({"bootstrap.servers": f"127.0.0.1:{free_port()}"} | kafka)))
    with closing(clients.record_reader()) as reader:
        assert isinstance(reader, PortableReader)
    assert "the batch reader is not used" in caplog.text
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("kafka", "checks"),
    [
        ({}, (True, ssl.CERT_REQUIRED)),
        ({"ssl.endpoint.identification.algorithm": "none"}, (False, ssl.CERT_REQUIRED)),
        ({"enable.ssl.certificate.verification": "false"}, (False, ssl.CERT_NONE)),
    ],
)
def test_tls_checks_all_that_the_user_has_not_turned_off(kafka, checks):
    pem = self_signed()[1].decode()
    secure = {
        "bootstrap.servers": "SSL://a:1, [::1]",
        "security.protocol": "ssl",
        "ssl.ca.pem": pem,
    }
    options = options_of(secure | kafka)
    context = options.connection["ssl_context"]
    assert (context.check_hostname, context.verify_mode) == checks
    assert context.cert_store_stats()["x509"] == 1
    assert options.bootstrap == [("a", 1), ("::1", 9092)]

"""Workers whose pipeline files differ never work in one group."""

from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from tests.serving.asking import SERVE, rows_of
from tests.support.deployment import NEW_PROTOCOL
from tests.support.oracle import assert_rows
from tests.support.topics import read_topic
from tests.support.waiting import wait_until
from tests.support.workers import running, twostack
from worker.kafka.admin.coordinators import CoordinatorWatch
from worker.kafka.admin.group_members import Member
from worker.kafka.client.clients import Clients
from worker.kafka.group.entry import Entry, GiveWay
from worker.kafka.group.outside import Outside
from worker.kafka.run.broker_watch import BrokerWatch
from worker.monitoring.metrics import Metrics
from worker.pipeline.load import load_pipeline, parse_pipeline

FILE = """
name: pages
kafka: {bootstrap.servers: "127.0.0.1:1"}
source: {topic: views}
key: page
windows: {w: {size: 1m, every: 10s}}
aggregates: {n: {op: count}, ms: {op: sum, field: ms}}
sink: {topic: out}
"""
OURS, LOWER, HIGHER = parse_pipeline(FILE).fingerprint, "0" * 16, "f" * 16


def test_a_fingerprint_is_the_same_in_every_release():
    assert OURS == "b9873add27284082"


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("127.0.0.1:1", "127.0.0.2:1", True),
        ("key: page", "# By page.\nkey:   'page'\ncommit_every: 1s\nserve: true", True),
        ("key: page", "key: page\nexport: {columns: [n]}", True),
        ("size: 1m, every: 10s", "every: 10s, size: '${SIZE}'", True),
        ("topic: out", "topic: '${SIZE}'", False),
        ("size: 1m", "size: 30s", False),
        ("topic: views", "topic: views, where: ms > 0", False),
        ("key: page", "key: page\ntime: {grace: 6s}", False),
    ],
)
def test_files_are_compared_by_what_changes_rows(monkeypatch, old, new, is_same):
    monkeypatch.setenv("SIZE", "1m")
    assert old in FILE
    assert (parse_pipeline(FILE.replace(old, new)).fingerprint == OURS) == is_same


class Group:
    """An entry whose questions are answered at once, from `members`."""

    def __init__(self, *client_ids, text=FILE):
        self.now, self.clients = 1_000, Clients(parse_pipeline(text), "host:1")
        self.members = [self.member(str(n), each) for n, each in enumerate(client_ids)]
        self.members.append(self.member("me", self.clients.member_client_id))
        self.entry = Entry(self.clients, SimpleNamespace(ask=self._ask), lambda: self.now)

    def member(self, id, client_id):
        return Member(id, "host", frozenset(), client_id=client_id, instance_id=f"pod-{id}")

    def _ask(self):
        (answer := Future()).set_result(self.members)
        return answer

    def is_clear(self, after=1_000):
        self.now += after
        self.entry.check("me")
        return self.entry.is_clear


def test_members_that_publish_nothing_or_have_this_instance_id_block_nobody():
    text = FILE.replace('1:1"', '1:1", group.instance.id: pod-0')
    ids = (f"a~{LOWER}", "twostack", "twostack@host:9464", f"b~{LOWER}~{OURS}@[::1]:1")
    assert Group(*ids, text=text).is_clear()
    assert [each.id for each in Group(*ids).entry.blockers()] == ["0"]


def test_the_higher_fingerprint_gives_way_at_once():
    with pytest.raises(GiveWay):
        Group(f"a~{HIGHER}", f"a~{LOWER}@host:2").is_clear()


def test_the_lower_fingerprint_works_only_once_the_other_has_left():
    group = Group(f"a~{HIGHER}")
    assert not group.is_clear()
    del group.members[0]
    assert group.is_clear()


def test_the_lower_fingerprint_gives_way_to_a_member_that_stays():
    group = Group(f"a~{HIGHER}")
    assert not group.is_clear()
    with pytest.raises(GiveWay):
        group.is_clear(after=10_000)


def test_a_worker_that_has_been_away_asks_again():
    group = Group()
    assert group.is_clear()
    group.members.append(group.member("newcomer", f"a~{HIGHER}"))
    group.entry.start_over()
    assert not group.is_clear()


def test_a_changed_file_waits_ready_and_forwarding_and_then_takes_over(deploy):
    windows = {"hop": {"size": "20s", "every": "2s"}, "1d": {"size": "1d", "every": "event"}}
    job = deploy(regroups=True, serve=SERVE, windows=windows)
    job.send(600)
    old = job.start()
    job.catch_up()
    first_file = job.file

    job.change(key="user")
    assert "key was" in job.start().refusal()

    job.change(key="page", windows=windows | {"hop": {"size": "6s", "every": "2s"}})
    new = job.start()
    new.wait_for(new.ready, "it is ready")
    assert new.metric("twostack_file_differs") == 1
    for text in (new.log(), twostack("status", job.file).stdout):
        assert "file differs from that of 1 live member of the group, at 127.0.0.1" in text
    assert "differs" not in twostack("status", first_file).stdout
    job.send(300)
    sent = Counter(event["page"] for own in job.sent.values() for event in own)

    def counts():
        return {x["page"]: x["n"] for x in rows_of(new, job, [*sent]) or () if x["window"] == "1d"}

    new.wait_for(lambda: counts() == sent, "the old worker answers through it")
    assert len(job.broker.members_of(job.name)) == 1

    old.stop()
    new.wait_until_working()
    assert new.metric("twostack_file_differs") == 0
    job.send(600)
    job.close_windows()
    expected = job.expected()
    job.wait_for(lambda: len(job.reader.poll()) >= len(expected.rows), "the rows")
    found = {(x["page"], x["window"], x["window_end"]): x for _, x in job.rows()}
    wanted = [each.columns for each in expected.rows]
    assert {(x["page"], x["window"], x["window_end"]) for x in wanted} <= found.keys()
    assert "incomplete" not in new.log()


@pytest.mark.parametrize("kafka", [{}, NEW_PROTOCOL], ids=["old", "new"])
def test_of_two_files_that_slip_in_together_only_one_commits(deploy, monkeypatch, kafka):
    job = deploy(kafka=kafka)
    sinks = {job.file: job.sink, job.change(sink={"topic": f"{job.sink}-2"}): f"{job.sink}-2"}
    lower, higher = sorted(sinks, key=lambda file: load_pipeline(file).fingerprint)
    genuine, has_met = {Outside: Outside.blockers, Entry: Entry.check}, []

    def check(entry, member_id):
        has_met.append(any(has_met) or len(job.broker.members_of(job.name)) == 2)
        if has_met[-1]:
            genuine[Entry](entry, member_id)

    monkeypatch.setattr(Entry, "check", check)
    monkeypatch.setattr(Outside, "blockers", lambda x: genuine[Outside](x) if any(has_met) else [])
    job.sink = sinks[lower]
    job.send(300)
    job.close_windows()
    metrics, expected = Metrics(), job.expected()
    with running(lower) as failures, running(higher, metrics) as others:

        def is_done():
            waits = metrics.registry.get_sample_value(
                "twostack_file_differs", {"pipeline": job.name}
            )
            return failures or others or (waits and len(job.reader.poll()) >= len(expected.rows))

        wait_until(is_done, "one works and the other waits")
        assert_rows(job.reader.read_to_end(), expected)
        assert read_topic(job.broker, sinks[higher]) == []


def test_a_static_member_with_a_new_file_does_not_block_its_own_kind(deploy):
    """The broker would go on listing it with its predecessor's client id."""
    job = deploy(kafka={"group.instance.id": "pod-0", "session.timeout.ms": 60_000})
    job.start().wait_until_working().stop()
    job.change(derive={"mean": "total / n"})
    job.start().wait_until_working()
    (member,) = job.broker.members_of(job.name)
    assert member.client_id == f"twostack~{load_pipeline(job.file).fingerprint}"


def test_a_worker_that_waits_does_not_blame_the_coordinators(deploy, monkeypatch):
    job, watches = deploy(), []
    job.send(10, places=[(job.source, 0)])
    monkeypatch.setattr(CoordinatorWatch, "check", lambda _: watches.append("coordinators"))
    with running(job.file):
        wait_until(lambda: job.committed()[job.source, 0] >= 0, "the first worker is at work")
        monkeypatch.setattr(BrokerWatch, "_sight_ends", lambda own: watches.append(own.is_outside))
        with running(job.change(derive={"mean": "total / n"})):
            wait_until(lambda: watches.count(True) >= 2, "two rounds of the waiting worker")
            watches.clear()
            wait_until(lambda: True in watches, "another")
            assert "coordinators" not in watches

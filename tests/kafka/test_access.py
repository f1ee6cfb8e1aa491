"""Logins, permissions, and a broker that is not there."""

import shlex
from contextlib import closing

import pytest
import yaml
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.broker import PASSWORD, USER
from tests.support.waiting import free_port, wait_until
from tests.support.workers import Worker, twostack
from worker.base.errors import TwostackError
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster
from worker.kafka.run.fetcher import Fetcher
from worker.pipeline.load import load_pipeline

TOPIC, GROUP, TRANSACTION = ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID


def grant(job, kind, name, *operations):
    """A name that ends in a dot is a prefix."""
    pattern = ResourcePatternType.PREFIXED if name.endswith(".") else ResourcePatternType.LITERAL
    subject, admin = (kind, name, pattern, f"User:{USER}", "*"), job.broker.admin
    bindings = [
        AclBinding(*subject, AclOperation[each], AclPermissionType.ALLOW) for each in operations
    ]
    for answer in admin.create_acls(bindings).values():
        answer.result(60)
    # The controller answers before the broker has heard.
    granted = AclBindingFilter(*subject, AclOperation.ANY, AclPermissionType.ALLOW)
    wait_until(lambda: len(admin.describe_acls(granted).result(60)) == len(bindings), "the grant")


def refusal_of_fetcher(job):
    """In a worker, this consumer and the group's race to hear that the group is denied."""
    pipeline = load_pipeline(job.file)
    with (
        closing(Fetcher(Cluster(Clients(pipeline)), {})) as fetcher,
        pytest.raises(TwostackError) as caught,
    ):
        wait_until(lambda: fetcher.fetch(0.1, {}), "the denial")
    return str(caught.value)


def test_scram_over_tls_with_the_documented_permissions(start_broker, deploy_on):
    broker = start_broker(acls=True)
    job = deploy_on(broker, regroups=True)

    job.change(kafka=broker.secure_config | {"sasl.password": "hunter2-is-wrong"})
    worker = job.start()
    assert "refused the login" in worker.refusal()
    assert "hunter2" not in worker.log()
    job.change(kafka=broker.secure_config | {"ssl.ca.location": None})
    assert "Check ssl.ca.location" in job.start().refusal()

    job.change(kafka=broker.secure_config)
    assert f"Can't use topic {job.source}" in job.start().refusal()
    grant(job, TOPIC, job.source, "READ")
    grant(job, TOPIC, job.sink, "WRITE")
    grant(job, TOPIC, f"{job.name}.", "READ", "WRITE", "DELETE")

    # It may not create topics, so it says what to create.
    commands = [shlex.split(line) for line in job.start().refusal().splitlines()[1:]]
    assert len(commands) == 4
    for words in commands:
        options = list(zip(words[4::2], words[5::2], strict=True))
        config = dict(value.split("=") for name, value in options if name == "--config")
        broker.create_topic(dict(options)["--topic"], int(dict(options)["--partitions"]), config)

    assert "Can't use transactions" in job.start().refusal()
    grant(job, TRANSACTION, f"{job.name}.", "WRITE")
    denied = f"Can't use group {job.name}: "
    assert denied in job.start().refusal()
    assert denied in refusal_of_fetcher(job)
    assert denied in twostack("status", job.file).stderr
    assert denied in twostack("reset", job.file, "--yes").stderr
    grant(job, GROUP, job.name, "READ")

    job.send(500)
    job.close_windows()
    worker = job.start()
    job.check()
    assert PASSWORD not in worker.get("/metrics")[1]
    worker.stop()
    assert twostack("status", job.file).returncode == 0
    reset = twostack("reset", job.file, "--yes")
    assert (reset.returncode, reset.stderr) == (0, "")
    assert not any(PASSWORD in each.log() for each in job.workers)


@pytest.fixture
def nowhere(tmp_path):
    """A pipeline file whose broker is a loopback port that nothing listens on."""
    address = f"127.0.0.1:{free_port()}"
    pipeline = {
        "name": "nowhere",
        "kafka": {"bootstrap.servers": address},
        "source": {"topic": "in"},
        "key": "page",
        "windows": {"1m": {"size": "1m"}},
        "aggregates": {"n": {"op": "count"}},
        "sink": {"topic": "out"},
    }
    file = tmp_path / "nowhere.yaml"
    file.write_text(yaml.safe_dump(pipeline))
    return file, address


def test_an_unreachable_broker(nowhere):
    file, address = nowhere
    with Worker(file) as patient, Worker(file) as stopped:
        assert [stopped.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        stopped.stop()
        assert f"Can't reach Kafka at {address}" in patient.refusal()


def test_two_pipelines_of_one_name(nowhere):
    file, _ = nowhere
    result = twostack("run", file, file, "--listen", "127.0.0.1:0")
    assert (result.returncode, "2 pipelines are named nowhere" in result.stderr) == (2, True)

"""Kafka and Schema Registry properties: what is refused, and what is never shown."""

import pytest

from tests.pipeline.samples import loaded, pipeline_text, problem
from worker.base.errors import ConfigError
from worker.kafka.client.properties import check_property
from worker.pipeline.checks.clients import RESERVED
from worker.pipeline.load import load_pipeline


@pytest.mark.parametrize(
    "line",
    [
        "isolation.level: read_uncommitted",
        "enable.auto.commit: true",
        "enable.idempotence: false",
        "acks: 1",
        "topic.request.required.acks: 0",
        "retries: 0",
        "max.in.flight: 6",
        "transactional.id: t",
        "group.id: other",
        "auto.offset.reset: latest",
        "partitioner: random",
    ],
)
def test_properties_that_would_break_the_guarantees_are_refused(line):
    name = line.partition(":")[0]
    assert problem(kafka=f"\n  {line}").startswith(f"pipeline:2: kafka.{name}: the worker sets")


def test_other_properties_pass_as_text_and_harmless_ones_are_left_to_the_worker():
    kafka = "{bootstrap.servers: [a:1, b:2], linger.ms: 5, acks: all, enable.auto.commit: False}"
    assert loaded(kafka=kafka).kafka == {"bootstrap.servers": "a:1,b:2", "linger.ms": "5"}


def test_librdkafka_knows_every_reserved_property():
    assert [name for name in RESERVED if "no such" in (check_property(name, "1") or "")] == []


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("bootstrap.server", "a:1", 'Did you mean "bootstrap.servers"?'),
        ("security.protocol", "tls", 'Invalid value "tls"'),
        ("ssl.truststore.location", "a.jks", "ssl.ca.location"),
        ("error_cb", "f", "Python object"),
    ],
)
def test_librdkafka_judges_the_rest(name, value, message):
    assert message in check_property(name, value)
    assert check_property("security.protocol", "SASL_SSL") is None


@pytest.mark.parametrize(
    "sections",
    [
        {"kafka": "sasl.password=hunter2"},
        {"kafka": "[sasl.password=hunter2]"},
        {"kafka": "{sasl.password:hunter2}"},
        {"kafka": "{sasl.password=hunter2}"},
        {"kafka": "{sasl.password: x,hunter2}"},
        {"kafka": "{sasl.password: x,hunter2.y}"},
        {"kafka": "{sasl.password: {hunter2}}"},
        {"kafka": "{sasl: {password: hunter2}}"},
        {"kafka": "{sasl.password: hunter2, sasl.password: hunter2}"},
        {"kafka": "\n  sasl.password: *hunter2"},
        {"kafka": "\n  sasl.password: !hunter2"},
        {"kafka": "\n  sasl.password: !hunter2!x y"},
        {"kafka": "\n  sasl.password: &hunter2"},
        {"kafka": "\n  sasl.password: @hunter2"},
        {"kafka": "\n  sasl.password: 'hunter2"},
        {"kafka": "\n  sasl.password: hunter2: x"},
        {"kafka": "\n  sasl.password: hunter2${"},
        {"kafka": "\n  security.protocol: ssl\n    sasl.password=hunter2"},
        {"kafka": "\n  sasl.jaas.config: Module required password='hunter2';"},
        {"kafka": "\n  sasl.pasword: hunter2"},
        {"sasl.password": "hunter2"},
        {"sasl.password=hunter2 x": "y"},
        {"schema_registry": "{url: 'user:hunter2@host'}"},
        {"schema_registry": "https://user:hunter2@host"},
        {"schema_registry": "{url: 'http://host', password: hunter2}"},
        {"schema_registry": "{url: 'http://host', timeout: hunter2}"},
        {"commit_every": "${DB_PASSWORD}"},
    ],
    ids=str,
)
def test_no_slip_shows_a_secret(tmp_path, monkeypatch, sections):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    (tmp_path / "p.yaml").write_text(pipeline_text(**sections))
    with pytest.raises(ConfigError) as caught:
        load_pipeline(tmp_path / "p.yaml", check_property=check_property)
    assert "hunter2" not in str(caught.value).replace(str(tmp_path), "")


def test_the_model_shows_no_secret():
    pipeline = loaded(
        kafka="{sasl.password: hunter2}", schema_registry="{url: 'http://u:hunter2@h'}"
    )
    assert "hunter2" not in repr(pipeline)

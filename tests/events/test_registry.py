import sys
from uuid import UUID

import pytest

from tests.events.samples import Clock, answered, avro_record, pipeline_for
from tests.support.waiting import wait_until
from worker.base.errors import ConfigError, Rejected, Unavailable
from worker.events.formats import make_decoder
from worker.events.framed.decoder import FramedDecoder

SCHEMA = avro_record(v="int")


def decoder_for(url, format="avro", clock=None, **settings):
    pipeline = pipeline_for(format, schema_registry={"url": url, **settings})
    return FramedDecoder(pipeline, ["v"], clock or Clock())


def eventually(decoder, record):
    def attempt():
        try:
            return decoder.decode(record)
        except Unavailable:
            return None

    wait_until(attempt, "the registry's answer")
    return attempt()


@pytest.mark.parametrize("trouble", ["stopped", 500, 429, 401, 404])
def test_a_registry_in_trouble_is_retried_and_never_rejects_a_record(registry, trouble):
    record, clock = registry.add(SCHEMA) + b"\x02", Clock()
    decoder = decoder_for(registry.url, clock=clock)
    if trouble == "stopped":
        registry.stop()
    else:
        registry.status = trouble
    for _ in range(100):
        with pytest.raises(Unavailable, match=registry.url):
            decoder.decode(record)
    assert len(registry.requests) <= 1
    if trouble == "stopped":
        registry.start()
    registry.status = None
    clock.now += 1
    assert eventually(decoder, record) == (1,)


def test_a_hanging_registry_does_not_hold_up_the_caller(registry):
    known, new = registry.add(SCHEMA) + b"\x02", registry.add(avro_record(v="long")) + b"\x04"
    decoder = decoder_for(registry.url)
    assert eventually(decoder, known) == (1,)
    registry.answering.clear()
    for _ in range(100):
        with pytest.raises(Unavailable, match="not answered yet"):
            decoder.decode(new)
    assert decoder.decode(known) == (1,)
    registry.answering.set()
    assert eventually(decoder, new) == (2,)
    assert len(registry.requests) == 2


def test_an_unknown_id_is_rejected_and_asked_for_only_now_and_then(registry):
    clock = Clock()
    decoder = decoder_for(registry.url, clock=clock)
    for _ in range(100):
        with pytest.raises(Rejected, match=r"schema id 1 is unknown.*permission"):
            eventually(decoder, b"\0\0\0\0\1\x02")
    assert len(registry.requests) == 1
    registry.add(SCHEMA)
    clock.now += 10
    assert eventually(decoder, b"\0\0\0\0\1\x02") == (1,)


def test_a_guid_may_stand_for_the_id(registry):
    registry.add(SCHEMA)
    assert eventually(decoder_for(registry.url), b"\1" + UUID(int=1).bytes + b"\x02") == (1,)


def test_json_schema_framed_or_not(registry):
    frame = registry.add({"type": "object"}, "JSON")
    decoder = make_decoder(pipeline_for("json", registry.url), ["v"])
    assert eventually(decoder, frame + b'{"v": 1}') == decoder.decode(b'{"v": 1}') == (1,)
    assert decoder.paths(frame + b'{"v": 1}') == decoder.paths(b'{"v": 1}') == ["v"]
    assert decoder.key(frame + b'"card"') == "card"


def test_the_wrong_format_gets_a_hint(registry):
    with pytest.raises(Rejected, match=r"Set source\.format: avro"):
        eventually(decoder_for(registry.url, "json"), registry.add(SCHEMA) + b"\x02")
    with pytest.raises(Rejected, match=r"set source\.format: json"):
        decoder_for(registry.url).decode(b'{"v": 1}')


def test_credentials_are_used_and_never_shown(registry):
    registry.login = "user:right"
    record = registry.add(SCHEMA) + b"\x02"
    settings = {"basic.auth.user.info": "user:right", "timeout": 5}
    assert eventually(decoder_for(registry.url, **settings), record) == (1,)
    with pytest.raises(Unavailable, match="credentials") as refused:
        decoder_for(registry.url.replace("//", "//user:hunter2@")).decode(record)
    with pytest.raises(ConfigError, match="Invalid url") as invalid:
        decoder_for(registry.url.replace("http://", "user:hunter2@"))
    assert "hunter2" not in f"{refused.value} {invalid.value}"


def test_a_missing_extra_says_what_to_install(registry, monkeypatch):
    monkeypatch.delitem(sys.modules, "worker.events.avro.reader", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ConfigError, match=r"twostack-worker\[avro\]"):
        decoder_for(registry.url)


def test_a_registry_without_guids_makes_one_unknown_but_a_wrong_url_does_not(registry):
    record = b"\1" + UUID(int=1).bytes + b"\x02"
    registry.lacks = ["/schemas/guids/.*"]
    with pytest.raises(Rejected, match="unknown"):
        answered(decoder_for(registry.url).decode, record)
    with pytest.raises(Unavailable, match=r"Check schema_registry\.url"):
        answered(decoder_for(registry.url + "/wrong").decode, record)


def test_an_id_means_the_schema_in_the_context_of_its_own_subject(registry):
    frame = registry.add(SCHEMA, subject="plain-value")
    assert frame == registry.add(avro_record(v="string"), subject=":.eu:paris-value")
    assert frame == registry.add({"type": "long"}, subject=":.us:paris-key")
    decoder = decoder_for(registry.url)
    paris = decoder.for_partition("paris")
    assert answered(decoder.for_partition("plain").decode, frame + b"\x02") == (1,)
    assert answered(paris.decode, frame + b"\x02a") == ("a",)
    assert answered(paris.key, frame + b"\x0e") == "7"


def test_a_reference_is_found_in_its_parents_context(registry):
    registry.add(avro_record("Inner", n="string"), subject="inner")
    registry.add(avro_record("Inner", n="int"), subject=":.eu:inner")
    reference = {"name": "Inner", "subject": "inner", "version": 1}
    frame = registry.add(avro_record(v="Inner"), subject=":.eu:in-value", references=[reference])
    assert answered(decoder_for(registry.url).decode, frame + b"\x02") == ({"n": 1},)

"""The `oauth` key: its forms, what it contradicts, and which commands ask for a token."""

import pytest
import yaml

from tests.pipeline.samples import loaded, pipeline_text, problem
from tests.pipeline.test_docs import VALIDATOR
from tests.support.waiting import free_port
from tests.support.workers import twostack
from worker.base.errors import ConfigError
from worker.kafka.client.clients import Clients
from worker.kafka.client.properties import check_property
from worker.pipeline.checks.notes import notes
from worker.pipeline.model import OAuth


@pytest.mark.parametrize(
    ("text", "oauth"),
    [
        ("aws-msk-iam", OAuth("aws-msk-iam")),
        ("{provider: aws-msk-iam, region: eu-west-1}", OAuth("aws-msk-iam", "eu-west-1")),
        ("{provider: aws-msk-iam, region: '${UNSET:-}'}", OAuth("aws-msk-iam")),
        ("os.path:join", OAuth("os.path:join")),
        ("{provider: 'os.path:join'}", OAuth("os.path:join")),
        ("${UNSET:-}", None),
    ],
)
def test_its_forms(text, oauth):
    assert loaded(oauth=text).oauth == oauth
    VALIDATOR.validate(yaml.safe_load(pipeline_text(oauth=text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("AWS_MSK_IAM", 'Did you mean "aws-msk-iam"?'),
        ("msk", 'Did you mean "aws-msk-iam"?'),
        ("eyJ.hunter2.sig", "takes aws-msk-iam, or module:function"),
        ("[hunter2]", "not a list"),
        ("", "has no value"),
        ("{region: eu-west-1}", "oauth.provider: is missing"),
        ("{provider: aws-msk-iam, region: hunter2}", "is not an AWS region"),
        ("{provider: aws-msk-iam, region: eu-west-1a}", "is not an AWS region"),
        ("{provider: aws-msk-iam, token: hunter2}", "oauth.token: unknown key"),
        ("{provider: 'time:time', region: eu-west-1}", "is only for aws-msk-iam"),
        ("absent:hunter2", "can't import 'absent'"),
        ("tokens.py:fetch", "without .py"),
        ("time:absent", "time has no 'absent'"),
        ("math:pi", "math:pi is not a function"),
    ],
)
def test_a_mistake_is_explained_and_not_shown(text, message):
    said = problem(oauth=text)
    assert said.startswith("pipeline:1: oauth")
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    "line",
    [
        "sasl.mechanism: SCRAM-SHA-512",
        "sasl.mechanisms: PLAIN",
        "security.protocol: SSL",
        "security.protocol: plaintext",
        "sasl.username: me",
        "sasl.password: hunter2",
        "sasl.oauthbearer.method: oidc",
        "sasl.oauthbearer.client.secret: hunter2",
        "enable.sasl.oauthbearer.unsecure.jwt: true",
    ],
)
def test_a_contradiction_is_refused(line):
    said = problem(kafka=f"\n  {line}", oauth="aws-msk-iam")
    assert said.startswith(f"pipeline:2: kafka.{line.partition(':')[0]}: ")
    assert said.endswith("Remove this or oauth.")
    assert "hunter2" not in said


def test_what_it_implies_may_be_spelled_out():
    kafka = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.method": "default",
        "enable.sasl.oauthbearer.unsecure.jwt": "false",
    }
    assert loaded(kafka=kafka, oauth="aws-msk-iam").kafka == kafka


@pytest.mark.parametrize("name", ["oauth", "oauth.provider", "oauth_cb"])
def test_it_does_not_belong_under_kafka(name):
    assert "top level" in check_property(name, "mine:token")


SASL = {"bootstrap.servers": "127.0.0.1:1", "security.protocol": "SASL_SSL"}


@pytest.mark.parametrize(
    ("name", "mechanism"),
    [
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.mechanisms", "OAUTHBEARER"),
        ("sasl.mechanism", "AWS_MSK_IAM"),
    ],
)
def test_tokens_that_nothing_supplies(name, mechanism):
    pipeline = loaded(kafka=SASL | {name: mechanism})
    assert "oauth: aws-msk-iam" in list(notes(pipeline))[-1]
    with pytest.raises(ConfigError, match=f"{mechanism}.* oauth: aws-msk-iam"):
        Clients(pipeline)


@pytest.mark.parametrize(
    "more",
    [
        {"sasl.oauthbearer.method": "OIDC"},
        {"enable.sasl.oauthbearer.unsecure.jwt": "True"},
        {"security.protocol": "PLAINTEXT"},
    ],
    ids=str,
)
def test_librdkafka_s_own_tokens_need_no_oauth(more):
    pipeline = loaded(kafka=SASL | {"sasl.mechanism": "OAUTHBEARER"} | more)
    assert not any("oauth" in note for note in notes(pipeline))
    assert Clients(pipeline).pipeline.oauth is None


def test_only_commands_that_connect_call_the_function(tmp_path):
    (tmp_path / "mine.py").write_text("def token():\n    raise OSError('no provider')\n")
    file = tmp_path / "p.yaml"
    kafka = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    file.write_text(pipeline_text(kafka=kafka, oauth="mine:token", time="{field: ts}"))
    events = tmp_path / "events.jsonl"
    events.write_text('{"k": "a", "ts": 1700000000000}\n')

    assert "Tokens come from mine:token" in twostack("validate", file).stdout
    replayed = twostack("replay", file, events)
    assert (replayed.returncode, len(replayed.stdout.splitlines())) == (0, 6)
    for command in (["validate", "--connect"], ["run", "--listen", "127.0.0.1:0"]):
        result = twostack(*command, file)
        assert result.returncode == 1
        assert result.stderr.endswith("p: oauth: mine:token raised OSError: no provider.\n")

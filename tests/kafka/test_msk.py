"""Tokens for MSK, from AWS's own signer and made-up credentials. MSK itself is not reached."""

import base64
import logging
import os
import sys
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.pipeline.samples import loaded
from worker.base.errors import ConfigError, TwostackError
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.signin import msk_tokens, sign_in

KEYS = {"AWS_ACCESS_KEY_ID": "AKIDMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


@pytest.fixture(autouse=True)
def environment(tmp_path):
    """None of the machine's own AWS settings, and no look at its metadata service."""
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "BOTO_CONFIG": str(tmp_path / "boto"),
    }
    with patch.dict(os.environ, settings | KEYS, clear=True):
        yield


def signing_in(oauth="aws-msk-iam", servers="127.0.0.1:1"):
    """Makes no client, so the brokers' names are never looked up."""
    pipeline = loaded(oauth=oauth, kafka=f"{{bootstrap.servers: '{servers}'}}")
    return sign_in(pipeline, ClientErrors("p", pipeline.kafka, logging.getLogger("twostack")))


def signed(token):
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    return {"host": url.netloc, **dict(parse_qsl(url.query))}


def test_the_token_is_a_signed_request_and_its_expiry_is_in_seconds():
    before = int(time.time())
    token, expiry = msk_tokens("eu-west-1", {})()
    request = signed(token)
    assert request["Action"] == "kafka-cluster:Connect"
    day = request["X-Amz-Date"][:8]
    assert request["X-Amz-Credential"] == f"AKIDMADEUP/{day}/eu-west-1/kafka-cluster/aws4_request"
    assert len(bytes.fromhex(request["X-Amz-Signature"])) == 32
    signed_at = datetime.fromisoformat(request["X-Amz-Date"]).timestamp()
    assert before <= signed_at <= time.time()
    assert expiry == signed_at + int(request["X-Amz-Expires"])


PROVISIONED = "b-1.prod.abc123.c2.kafka.us-gov-west-1.amazonaws.com:9098"
SERVERLESS = "boot-abc.c1.kafka-serverless.ap-southeast-2.amazonaws.com:9098"
BOTH = {"AWS_REGION": "eu-north-1", "AWS_DEFAULT_REGION": "sa-east-1"}


@pytest.mark.parametrize(
    ("oauth", "servers", "variables", "region"),
    [
        ("{provider: aws-msk-iam, region: eu-west-3}", PROVISIONED, BOTH, "eu-west-3"),
        ("aws-msk-iam", PROVISIONED, BOTH, "us-gov-west-1"),
        ("aws-msk-iam", f"alias:9098,{SERVERLESS}", BOTH, "ap-southeast-2"),
        ("aws-msk-iam", "kafka.internal:9098", BOTH, "eu-north-1"),
        ("aws-msk-iam", "kafka.internal:9098", {"AWS_DEFAULT_REGION": "sa-east-1"}, "sa-east-1"),
        ("aws-msk-iam", "kafka.internal:9098", {}, "ca-central-1"),
    ],
)
def test_where_the_region_comes_from(tmp_path, oauth, servers, variables, region):
    (tmp_path / "config").write_text("[default]\nregion = ca-central-1\n")
    os.environ.update(variables)
    settings = signing_in(oauth, servers)
    token, _ = settings.pop("oauth_cb")(None)
    assert signed(token)["host"] == f"kafka.{region}.amazonaws.com"
    assert settings == {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize("variables", [{}, {"AWS_PROFILE": "absent"}], ids=str)
def test_no_region(variables):
    os.environ.update(variables)
    with pytest.raises(ConfigError, match=r"Write oauth: \{provider: aws-msk-iam, region: "):
        signing_in()


def test_no_credentials():
    for name in KEYS:
        del os.environ[name]
    with pytest.raises(TwostackError, match=r"^p: oauth: aws-msk-iam found no AWS credentials"):
        signing_in(servers=PROVISIONED)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(ConfigError, match=r"Install twostack-worker\[msk\]"):
        signing_in(servers=PROVISIONED)


@pytest.mark.parametrize("chosen", [None, "mine"])
def test_a_role_keeps_one_session_name(tmp_path, chosen):
    names = []

    class Sts(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            names.append(asked["RoleSessionName"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                b"<Response><AssumeRoleWithWebIdentityResult><Credentials>"
                b"<AccessKeyId>ASIAMADEUP</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                b"<SessionToken>t</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>"
                b"</Credentials></AssumeRoleWithWebIdentityResult></Response>"
            )

    (tmp_path / "identity").write_text("made-up")
    with HTTPServer(("127.0.0.1", 0), Sts) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for name in KEYS:
                del os.environ[name]
            os.environ |= {"AWS_ROLE_SESSION_NAME": chosen} if chosen else {}
            os.environ |= {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
                "AWS_ROLE_ARN": "arn:aws:iam::000000000000:role/made-up",
                "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "identity"),
            }
            fetch = msk_tokens("eu-west-1", {})
            tokens = [fetch()[0], fetch()[0]]
        finally:
            server.shutdown()
    assert all(signed(token)["X-Amz-Credential"].startswith("ASIAMADEUP/") for token in tokens)
    assert set(names) == {chosen or "twostack"}

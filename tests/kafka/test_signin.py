"""Signing in with tokens, on a real broker that ends each session when its token expires."""

import itertools
import json

import pytest

from tests.pipeline.samples import loaded
from tests.support.workers import twostack
from worker.base.errors import TwostackError
from worker.kafka.client.clients import Clients
from worker.kafka.client.cluster import Cluster

LIFE = 6
SASL = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_LISTENER = "listener.name.sasl_ssl"
# The module's own option is for the broker's login. Its validator takes any unsigned, live JWT.
OAUTHBEARER = {
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    f"{_LISTENER}.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";'
    ),
    f"{_LISTENER}.oauthbearer.connections.max.reauth.ms": 60_000,
}
PROVIDER = f"""
import base64, json, pathlib, time

HERE = pathlib.Path(__file__).parent

def token():
    if (HERE / "down").exists():
        raise OSError("the provider is down")
    expiry = time.time() + {LIFE}
    parts = [{{"alg": "none"}}, {{"sub": "worker", "exp": expiry}}]
    text = "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "."
        for part in parts
    )
    with open(HERE / "issued", "a") as issued:
        print(json.dumps([text, expiry]), file=issued)
    return text, expiry

def forged():
    return "hunter2", time.time() + 60
"""


def issued(folder):
    return [json.loads(line) for line in (folder / "issued").read_text().splitlines()]


def without_login(broker):
    return {name: broker.secure_config[name] for name in ("bootstrap.servers", "ssl.ca.location")}


def test_a_worker_and_the_commands_across_expiries_and_an_outage(start_broker, deploy_on, tmp_path):
    broker = start_broker(secure=True, settings=OAUTHBEARER)
    (tmp_path / "provider.py").write_text(PROVIDER)
    job = deploy_on(broker, regroups=True, kafka=without_login(broker), oauth="provider:token")

    with job.traffic():
        worker = job.start().wait_until_working()
        last = issued(tmp_path)[-1][1]
        worker.wait_for(lambda: issued(tmp_path)[-1][1] > last + 3 * LIFE, "three lives are over")
    job.catch_up()
    # A call for each client would give tokens that expire together.
    expiries = [expiry for _, expiry in issued(tmp_path)]
    assert all(b - a >= LIFE / 4 for a, b in itertools.pairwise(expiries))

    (tmp_path / "down").touch()
    with job.traffic():
        worker.wait_for_log("raised OSError: the provider is down. The last token has expired")
        worker.wait_for_log("Kafka: .*SASL")
        (tmp_path / "down").unlink()
        worker.wait_for_log("provider:token gave a token again")
    job.close_windows()
    job.check()

    said = [
        twostack("status", job.file),
        twostack("tail", job.file, "--seconds", 2),
        twostack("validate", "--connect", job.file),
    ]
    worker.stop()
    said.append(twostack("reset", job.file, "--yes"))
    assert [(each.returncode, each.stderr) for each in said] == [(0, "")] * 4
    assert job.source in said[0].stdout
    assert f"output {job.name}.state" in said[2].stdout
    assert set(job.committed().values()) == {0}
    texts = worker.log() + "".join(each.stdout for each in said)
    assert not [token for token, _ in issued(tmp_path) if token in texts]

    job.change(oauth="provider:forged", kafka={"debug": "security,conf"})
    refused = job.start()
    assert "accept the tokens of provider:forged" in refused.refusal()
    assert "hunter2" not in refused.log()

    own = without_login(broker) | SASL | {"enable.sasl.oauthbearer.unsecure.jwt": "true"}
    cluster = Cluster(Clients(loaded(kafka=own | {"sasl.oauthbearer.config": "principal=me"})))
    cluster.connect()
    assert job.source in cluster.known
    with pytest.raises(TwostackError, match=r"Check the sasl\.oauthbearer properties"):
        Cluster(Clients(loaded(kafka=own))).connect()

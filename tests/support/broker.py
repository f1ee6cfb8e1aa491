"""A real, throwaway Kafka broker on loopback. `python -m tests.support.broker` runs one."""

import argparse
import base64
import contextlib
import logging
import shutil
import signal
import sys
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.broker_hosts import NoBroker, choose_host
from tests.support.certificates import self_signed
from tests.support.waiting import free_port, wait_until

USER, PASSWORD = "worker", "correct-horse-battery"

CONTROLLER = {
    "process.roles": "controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
}
ONE_NODE = {
    "process.roles": "broker,controller",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "auto.create.topics.enable": "false",
    # A lone node would make its partitions leaderless, and drop the markers still to be sent.
    "controlled.shutdown.enable": "false",
}
# Shorter waits and fewer threads. Limits on sizes stay at their defaults.
QUICK = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
}
FENCE_AT_ONCE = {"broker.session.timeout.ms": 100, "broker.heartbeat.interval.ms": 20}

# librdkafka complains of every refused connection while a broker starts.
SILENT = logging.Logger("silent", logging.CRITICAL + 1)


class Broker:
    """One KRaft node. As a context manager it is started, and afterwards removed with its data.

    `bootstrap` is a plain listener that may do anything. `secure` adds a SASL/SCRAM listener
    over TLS for USER (see `secure_config`), and with `acls` that user may do only what it is
    granted. `settings` override broker properties. `long_run` keeps the JVM's optimising
    compiler, which costs CPU at first and pays under sustained load.
    """

    def __init__(self, *, secure=False, acls=False, settings=None, long_run=False, port=None):
        self._ports = {"PLAINTEXT": port or free_port()}
        if secure or acls:
            self._ports["SASL_SSL"] = free_port()
        self.bootstrap = f"127.0.0.1:{self._ports['PLAINTEXT']}"
        self.folder = Path(tempfile.mkdtemp(prefix="twostack-kafka-"))
        try:
            self._host = choose_host()(self.folder, self._ports.values())
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        self._long_run = long_run
        self._admin = None
        self._configure(acls, settings or {})

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()

    @property
    def config(self):
        """Client properties for the plain listener."""
        return {"bootstrap.servers": self.bootstrap}

    @property
    def secure_config(self):
        """Client properties for the SASL/SCRAM listener."""
        return {
            "bootstrap.servers": f"127.0.0.1:{self._ports['SASL_SSL']}",
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.folder / "certificate.pem"),
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }

    @property
    def admin(self):
        if self._admin is None:
            self._admin = AdminClient(
                self.config | {"reconnect.backoff.max.ms": 200}, logger=SILENT
            )
        return self._admin

    def start(self):
        """Start, or start again on the same ports and data, and wait until it serves."""
        self._host.start(self._command())
        wait_until(self._serving, "the broker to start", timeout=180, interval=0.2)
        return self

    def kill(self):
        """kill -9. The data stays."""
        self._end(signal.SIGKILL)

    def stop(self):
        """A clean shutdown. The data stays."""
        self._end(signal.SIGTERM)

    def restart(self):
        self.kill()
        self.start()

    def close(self):
        self._admin = None
        self._host.remove()
        shutil.rmtree(self.folder, ignore_errors=True)

    def alive(self):
        return self._host.alive()

    def log(self):
        return self._host.log()

    def create_topic(self, name=None, partitions=1, config=None):
        """Create a topic, under a fresh name by default, and return the name once it is led."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        topic = NewTopic(name, partitions, 1, config=config or {})
        self.admin.create_topics([topic])[name].result(60)

        def led():
            found = self.admin.list_topics(name, timeout=10).topics[name].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        wait_until(led, f"leaders of {name}")
        return name

    def _end(self, number):
        self._admin = None
        self._host.signal(number)
        wait_until(lambda: not self.alive(), "the broker to exit")

    def _serving(self):
        if not self.alive():
            raise RuntimeError(f"the broker exited:\n{self.log()[-4000:]}")
        try:
            return bool(self.admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def _configure(self, acls, settings):
        def listeners(host):
            return ",".join(f"{name}://{host}:{port}" for name, port in self._ports.items())

        address = f"127.0.0.1:{free_port()}"
        controller = CONTROLLER | {
            "listeners": f"CONTROLLER://{address}",
            "controller.quorum.voters": f"1@{address}",
            "log.dirs": self._host.data,
        }
        addresses = {
            "listeners": f"{listeners(self._host.bind)},CONTROLLER://{address}",
            "advertised.listeners": listeners("127.0.0.1"),
        }
        server = controller | ONE_NODE | QUICK | addresses | self._security(acls) | settings
        for file, properties in (("server", server), ("fencing", controller | FENCE_AT_ONCE)):
            lines = [f"{name}={value}\n" for name, value in properties.items()]
            (self.folder / f"{file}.properties").write_text("".join(lines))
        shutil.copy(Path(__file__).with_name("broker.sh"), self.folder)

    def _security(self, acls):
        if "SASL_SSL" not in self._ports:
            return {}
        key, certificate = self_signed()
        (self.folder / "certificate.pem").write_bytes(certificate)
        (self.folder / "keystore.pem").write_bytes(key + certificate)
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._host.files / "keystore.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
        }
        if acls:
            properties |= {
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
            }
        return properties

    def _command(self):
        host = self._host
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        formatting = ["-t", cluster]
        if "SASL_SSL" in self._ports:
            formatting += ["--add-scram", f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"]
        tier = "4" if self._long_run else "1"
        script = host.files / "broker.sh"
        return ["sh", str(script), host.classpath, str(host.data), tier, *formatting]


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker until stopped.")
    parser.add_argument("--port", type=int, help="default: any free one")
    port = parser.parse_args().port
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt_once)
    # People try things by hand here, so topics appear on first use, as on a stock broker.
    settings = {"auto.create.topics.enable": "true", "num.partitions": 4}
    print("Starting Kafka. Ctrl-C stops it and deletes its data.", file=sys.stderr)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            Broker(settings=settings, long_run=True, port=port) as broker,
        ):
            print(f"bootstrap.servers={broker.bootstrap}", flush=True)
            wait_until(lambda: not broker.alive(), "ever", timeout=float("inf"), interval=1)
            sys.exit(f"The broker exited:\n{broker.log()[-4000:]}")
    except (NoBroker, RuntimeError) as error:
        sys.exit(f"Can't start Kafka: {error}")


def _interrupt_once(*_):
    """A second signal, such as the one make passes on, must not cut the clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()

"""Real, throwaway Kafka brokers on loopback. `python -m tests.support.broker` runs one."""

import argparse
import base64
import contextlib
import functools
import shutil
import signal
import socket
import sys
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.broker_client import SILENT, BrokerClient
from tests.support.broker_hosts import Jvm, NoBroker, choose_host
from tests.support.certificates import self_signed
from tests.support.waiting import free_port, wait_until

USER, PASSWORD = "worker", "correct-horse-battery"

# Fewer threads and smaller buffers. Limits on sizes stay at their defaults.
SMALL = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
}
QUICK = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 6000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
}


def replicated(size):
    in_sync, partitions = size // 2 + 1, 1 if size == 1 else 2 * size
    return {
        "default.replication.factor": size,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": size,
        "offsets.topic.num.partitions": partitions,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.num.partitions": partitions,
        "transaction.state.log.min.isr": in_sync,
    }


class Node:
    """One process: a broker if it has `ports`, a controller, or both. Its data outlives it."""

    def __init__(self, number, folder, host, ports, controls):
        self.id, self.folder, self.ports = number, folder, ports
        self.address = f"127.0.0.1:{ports['PLAINTEXT']}" if ports else None
        self.controller = f"127.0.0.1:{free_port()}" if controls else None
        folder.mkdir(exist_ok=True)
        self.host = host(folder, ports.values())
        self.alive, self.log = self.host.alive, self.host.log

    def configure(self, properties, tier, formatting):
        def listeners(host):
            return [f"{name}://{host}:{port}" for name, port in self.ports.items()]

        host = self.host
        controlling = [f"CONTROLLER://{self.controller}"] if self.controller else []
        roles = {"broker": self.address, "controller": self.controller}
        own = {
            "node.id": self.id,
            "log.dirs": host.data,
            "process.roles": ",".join(role for role, address in roles.items() if address),
            "listeners": ",".join(listeners(host.bind) + controlling),
            "advertised.listeners": ",".join(listeners("127.0.0.1") or controlling),
        }
        lines = [f"{name}={value}\n" for name, value in (own | properties).items()]
        (self.folder / "server.properties").write_text("".join(lines))
        shutil.copy(Path(__file__).with_name("broker.sh"), self.folder)
        script = str(host.files / "broker.sh")
        self._command = ["sh", script, host.classpath, str(host.data), tier, *formatting]

    def launch(self):
        if not self.alive():
            self.host.start(self._command)

    def start(self):
        """Start, or start again on the same ports and data, and wait until it serves."""
        self.launch()
        wait_until(self._listening, "the broker's port", timeout=180, interval=0.2)
        admin = AdminClient({"bootstrap.servers": self.address}, logger=SILENT)

        def serving():
            with contextlib.suppress(KafkaException):
                return self._listening() and self.id in admin.list_topics(timeout=1).brokers

        wait_until(serving, "the broker to start", timeout=180, interval=0.2)

    def kill(self):
        self._end(signal.SIGKILL)

    def stop(self):
        """A clean shutdown."""
        self._end(signal.SIGTERM)

    def freeze(self):
        self.host.signal(signal.SIGSTOP)

    def thaw(self):
        self.host.signal(signal.SIGCONT)

    def _end(self, number):
        self.host.signal(number)
        wait_until(lambda: not self.alive(), "the broker to exit", timeout=120)

    def _listening(self):
        if not self.alive():
            raise RuntimeError(f"the broker exited:\n{self.log()[-4000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["PLAINTEXT"])) == 0


class Broker(BrokerClient):
    """A cluster of `size` KRaft nodes. As a context manager it is started, and afterwards removed.

    `bootstrap` names plain listeners that may do anything. `secure` adds a SASL/SCRAM listener
    over TLS for USER (see `secure_config`), and with `acls` that user may do only what it is
    granted. `settings` override broker properties, and `stock` keeps Kafka's own timeouts.
    `long_run` keeps the JVM's optimising compiler, which costs CPU at first and pays under load.
    With `controller_apart`, the nodes are brokers only, and one more process is their controller.
    """

    def __init__(
        self,
        *,
        size=1,
        secure=False,
        acls=False,
        settings=None,
        stock=False,
        long_run=False,
        controller_apart=False,
        port=None,
    ):
        self.folder = Path(tempfile.mkdtemp(prefix="twostack-kafka-"))
        self._secure = secure or acls
        try:
            # Containers could not reach each other at the loopback addresses that they advertise.
            host = choose_host() if size == 1 and not controller_apart else Jvm
            self.nodes = [
                self._node(number, size, host, port, not controller_apart)
                for number in range(1, size + 1)
            ]
            self._processes = list(self.nodes)
            self.controller = self.nodes[0]  # or one of several
            if controller_apart:
                self.controller = Node(0, self.folder / "controller", host, {}, True)
                self._processes.append(self.controller)
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        super().__init__(",".join(node.address for node in self.nodes))
        voters = ",".join(f"{x.id}@{x.controller}" for x in self._processes if x.controller)
        properties = SMALL | replicated(size) | {"controller.quorum.voters": voters}
        properties |= ({} if stock else QUICK) | self._security(acls) | (settings or {})
        formatting = self._formatting()
        for node in self._processes:
            node.configure(properties, "4" if long_run and node.address else "1", formatting)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()

    @property
    def secure_config(self):
        """Client properties for the SASL/SCRAM listener."""
        return {
            "bootstrap.servers": f"127.0.0.1:{self.nodes[0].ports['SASL_SSL']}",
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.folder / "certificate.pem"),
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }

    def start(self):
        """Start the nodes that are down. None serves until most of them are running."""
        for node in self._processes:
            node.launch()
        for node in self.nodes:
            node.start()
        return self

    def kill(self):
        """kill -9, for every node. The data stays."""
        self._admin = None
        for node in self.nodes:
            if node.alive():
                node.kill()

    def close(self):
        self._admin = None
        for node in self._processes:
            node.host.remove()
        shutil.rmtree(self.folder, ignore_errors=True)

    def alive(self):
        return any(node.alive() for node in self.nodes)

    def log(self):
        return "".join(node.log() for node in self.nodes)

    def coordinator_of(self, group):
        """The leader of the partition that Java's hash of the name picks."""
        digest = functools.reduce(lambda so_far, byte: 31 * so_far + byte, group.encode(), 0)
        digest = abs((digest + 2**31) % 2**32 - 2**31)
        offsets = self.admin.list_topics(timeout=30).topics["__consumer_offsets"].partitions
        return self.nodes[offsets[digest % len(offsets)].leader - 1]

    def _node(self, number, size, host, port, controls):
        ports = {"PLAINTEXT": port or free_port()}
        if self._secure:
            ports["SASL_SSL"] = free_port()
        folder = self.folder / str(number) if size > 1 else self.folder
        return Node(number, folder, host, ports, controls)

    def _security(self, acls):
        if not self._secure:
            return {}
        (node,) = self.nodes
        key, certificate = self_signed()
        (self.folder / "certificate.pem").write_bytes(certificate)
        (self.folder / "keystore.pem").write_bytes(key + certificate)
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": node.host.files / "keystore.pem",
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

    def _formatting(self):
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        user = ["--add-scram", f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"]
        return ["-t", cluster, *(user if self._secure else [])]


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

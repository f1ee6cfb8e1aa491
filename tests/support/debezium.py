"""Kafka Connect with Debezium's connectors from Maven, as a child process on loopback."""

import contextlib
import subprocess
from pathlib import Path

from tests.support.broker_hosts import kafka_jars
from tests.support.needs import program
from tests.support.postgres import DATABASE, USER
from tests.support.waiting import free_port, wait_until

POM = Path(__file__).with_name("debezium-pom.xml")
JVM = ["-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=WARN"]


class Connect:
    """`connectors` are their files, and `pom` names their jars."""

    def __init__(self, folder, broker, connectors, pom):
        self._log = folder / "connect.log"
        worker = broker.config | {
            "listeners": f"http://127.0.0.1:{free_port()}",
            "plugin.discovery": "service_load",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": folder / "offsets",
            # Only a clean stop saves offsets, so all since then comes again after a crash.
            "offset.flush.interval.ms": 3_600_000,
        }
        files = [_properties(folder / "worker.properties", worker), *connectors]
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        self._command = [program("java"), *JVM, "-cp", f"{kafka_jars(pom)}/*", main, *files]

    @contextlib.contextmanager
    def running(self, *, crashes=False):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        try:
            yield
            if not crashes:
                self._process.terminate()
                self._process.wait(120)
        finally:
            self._process.kill()
            self._process.wait()

    def wait_for(self, condition, what):
        def met():
            assert self._process.poll() is None, self._log.read_text()[-4000:]
            return condition()

        return wait_until(met, what, timeout=240, interval=0.5)


class Debezium(Connect):
    """`connectors` has the settings of each by its name, with which its topics start."""

    def __init__(self, folder, broker, postgres, connectors):
        files = []
        for name, own in connectors.items():
            settings = {
                "name": name,
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "database.hostname": "127.0.0.1",
                "database.port": postgres.port,
                "database.user": USER,
                "database.dbname": DATABASE,
                "topic.prefix": name,
                "slot.name": name,
                "publication.name": name,
            }
            files.append(_properties(folder / f"connector-{name}.properties", settings | own))
        super().__init__(folder, broker, files, POM)


def _properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path

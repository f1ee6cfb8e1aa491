"""The services of docker-compose.yml as plain processes, with their own commands and environment.

Only what a container would provide is replaced: ports, host names and paths.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.ops.helpers import ROOT, compose, get, run
from tests.support.broker import SILENT
from tests.support.broker_hosts import NoBroker, kafka_jars
from tests.support.needs import missing, program
from tests.support.waiting import free_port, wait_until


class Service:
    def __init__(self, definition, folder, ports):
        self.definition, self.folder, self.ports = definition, folder, ports
        folder.mkdir()
        self.paths = {"/tmp": folder, "/prometheus": folder / "data"}
        for volume in definition.get("volumes", []):
            bound = volume["type"] == "bind"
            self.paths[volume["target"]] = volume["source"] if bound else folder / "data"
        variables = definition.get("environment", {})
        self.environment = {name: self.local(value) for name, value in variables.items()}
        self.process = None

    def local(self, text):
        """Every address becomes one on loopback, and every path one on this machine."""
        text = re.sub(r"[\w.]*:(\d{4,5})\b", lambda at: f"127.0.0.1:{self.ports[at[1]]}", text)
        paths = "|".join(map(re.escape, self.paths))
        return re.sub(rf"(?:^|(?<==))({paths})(?=/|$)", lambda at: str(self.paths[at[1]]), text)

    def command(self, words):
        return [sys.executable if word == "python" else self.local(word) for word in words]

    def start(self, command):
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=ROOT, env=os.environ | self.environment, stdout=log, stderr=log
            )

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, self.log()[-4000:]
            try:
                return condition()
            except (OSError, KafkaException):
                return False

        wait_until(met, what, timeout=120, interval=0.3)

    def healthy(self):
        check = self.command(self.definition["healthcheck"]["test"][1:])
        direct = os.environ | {"no_proxy": "*"}
        return subprocess.run(check, capture_output=True, env=direct).returncode == 0


class Stack:
    """Everything but Grafana. Each `start_` method is what the service's image would do."""

    def __init__(self, folder):
        self._prometheus = program("prometheus", "Debian and Ubuntu have it as prometheus.")
        try:
            self._jars = kafka_jars()
        except NoBroker as error:
            missing(f"no Kafka jars. {error}")
        self._definitions = json.loads(run(*compose(), "config", "--format", "json"))["services"]
        self._folder = folder
        self._ports = {port: free_port() for port in ("9090", "9092", "9093", "19092")}
        self._services = []
        self.workers = []
        self.prometheus = f"http://127.0.0.1:{self._ports['9090']}"
        self.bootstrap = f"127.0.0.1:{self._ports['9092']}"

    def up(self):
        self._start_kafka()
        self._start_traffic()
        self._start_workers()
        self._start_prometheus()
        for worker in self.workers:
            worker.wait_for(worker.healthy, "a worker's health check")

    def down(self):
        for service in reversed(self._services):
            if service.process:
                service.process.kill()
                service.process.wait()

    def _add(self, name, **ports):
        folder = self._folder / f"{name}-{len(self._services)}"
        self._services.append(Service(self._definitions[name], folder, self._ports | ports))
        return self._services[-1]

    def _start_kafka(self):
        kafka = self._add("kafka")
        java = [
            "java",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Xmx1g",
            "-cp",
            f"{self._jars}/*",
        ]
        # The image's own program turns the environment into properties, and formats the storage.
        empty, final = kafka.folder / "empty", kafka.folder / "final"
        empty.mkdir()
        final.mkdir()
        setup = ["kafka.docker.KafkaDockerWrapper", "setup", "-D", empty, "-M", empty, "-F", final]
        run(*java, *setup, env={"PATH": os.environ["PATH"]} | kafka.environment)
        kafka.start([*java, "kafka.Kafka", final / "server.properties"])
        admin = AdminClient({"bootstrap.servers": self.bootstrap}, logger=SILENT)
        kafka.wait_for(lambda: admin.list_topics(timeout=1).brokers, "the broker")

    def _start_traffic(self):
        traffic = self.traffic = self._add("traffic")
        words = traffic.definition["entrypoint"] + traffic.definition["command"]
        traffic.start(traffic.command(words))
        traffic.wait_for(traffic.healthy, "the traffic service's health check")

    def _start_workers(self):
        for _ in range(self._definitions["worker"]["deploy"]["replicas"]):
            worker = self._add("worker", **{"9464": free_port()})
            worker.start(worker.command(["python", "-m", "worker", *worker.definition["command"]]))
            self.workers.append(worker)

    def _start_prometheus(self):
        prometheus = self._add("prometheus")
        copy = shutil.copytree(prometheus.paths["/etc/prometheus"], prometheus.folder / "etc")
        prometheus.paths["/etc/prometheus"] = copy
        file = Path(copy, "prometheus.yml")
        settings = yaml.safe_load(file.read_text())
        # There is no Compose DNS here to find the replicas. Short intervals keep the test quick.
        [job] = settings["scrape_configs"]
        [port] = [str(discovery["port"]) for discovery in job.pop("dns_sd_configs")]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{w.ports[port]}" for w in self.workers]}]
        settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        file.write_text(yaml.safe_dump(settings))
        prometheus.start([self._prometheus, *prometheus.command(prometheus.definition["command"])])
        url = prometheus.local(prometheus.definition["healthcheck"]["test"][-1])
        prometheus.wait_for(lambda: get(url)[0] == 200, "Prometheus's health check")

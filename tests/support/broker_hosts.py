"""The two places a test broker can run: a container, or a JVM on this machine.

Both run the same commands on the same configuration, so tests can't tell them apart.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

CHOICE = "TWOSTACK_TEST_KAFKA"
IMAGE = "apache/kafka:4.2.2"
POM = Path(__file__).with_name("pom.xml")


class NoBroker(Exception):
    """Neither Docker nor Apache's artifacts are within reach."""


class Jvm:
    """Apache's broker from Maven artifacts, as a child process."""

    bind = "127.0.0.1"

    def __init__(self, folder, ports):
        self.classpath = f"{kafka_jars()}/*"
        self.files = folder
        self.data = folder / "data"
        self._log = folder / "broker.log"
        self._process = None

    def start(self, command):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def pid(self):
        return self._process.pid

    def alive(self):
        return self._process is not None and self._process.poll() is None

    def signal(self, number):
        self._process.send_signal(number)

    def log(self):
        return self._log.read_text(errors="replace")

    def remove(self):
        if self.alive():
            self._process.terminate()  # lets the script end a JVM of its own
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.3)
            self._process.kill()
            self._process.wait()


class Container:
    """Apache's image through testcontainers. Its data survives a kill, inside the container."""

    bind = "0.0.0.0"
    classpath = "/opt/kafka/libs/*"
    files = Path("/etc/test-broker")
    data = Path("/tmp/test-broker")

    def __init__(self, folder, ports):
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import DockerContainer

        # Ryuk, its reaper, holds Docker's socket and takes orders on every interface.
        testcontainers_config.ryuk_disabled = True
        self._folder = folder
        self._definition = DockerContainer(IMAGE).with_volume_mapping(folder, str(self.files))
        # `with_bind_ports` can't name an address. This goes to Docker's client as it is.
        self._definition.ports = {f"{port}/tcp": ("127.0.0.1", port) for port in ports}
        self._container = None

    def start(self, command):
        for path in (self._folder, *self._folder.iterdir()):
            path.chmod(0o755)  # The image's user is not ours.
        if self._container is None:
            self._definition.with_command(shlex.join(command)).start()
            self._container = self._definition.get_wrapped_container()
        else:
            self._container.start()

    def alive(self):
        if self._container is None:
            return False
        self._container.reload()
        return self._container.status == "running"

    def signal(self, number):
        if self.alive():
            self._container.kill(number.name)

    def log(self):
        return self._container.logs().decode(errors="replace")

    def remove(self):
        self._definition.stop()  # also a container that was created and would not start


@functools.cache
def choose_host():
    """Docker if it answers, and otherwise a JVM. TWOSTACK_TEST_KAFKA=docker|maven decides."""
    choice = os.environ.get(CHOICE) or ("docker" if docker_answers() else "maven")
    if choice not in ("docker", "maven"):
        raise ValueError(f"{CHOICE} is {choice!r}. Use docker or maven.")
    return Container if choice == "docker" else Jvm


def docker_answers():
    """On a Unix socket only: a remote engine shares neither our files nor our loopback."""
    address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not (address.startswith("unix://") and os.path.exists(address.removeprefix("unix://"))):
        return False
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def kafka_jars(pom=POM):
    """The folder of the jars that a POM names, downloaded once into the user's cache."""
    if not shutil.which("java"):
        raise NoBroker("There is no java (17 or newer) on PATH")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "twostack"
    jars = cache / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test processes download once.
        if not jars.is_dir():
            _download(pom, jars)
    return jars


def _download(pom, jars):
    if not shutil.which("mvn"):
        raise NoBroker("There is no mvn on PATH to fetch Kafka")
    staging = jars.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    shutil.copy(pom, staging / "pom.xml")
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
    maven = subprocess.run(["mvn", "-q", "-B", *goal], cwd=staging, capture_output=True, text=True)
    if maven.returncode:
        said = (maven.stdout + maven.stderr).strip()[:500]
        raise NoBroker(f"Maven could not fetch Kafka: {said}")
    staging.rename(jars)

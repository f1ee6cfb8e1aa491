"""librdkafka's properties, as the batch reader honours them. It refuses those that it can't."""

import os
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from aiokafka.abc import AbstractTokenProvider

from worker.kafka.client.transport import Settings, Unsupported
from worker.pipeline.checks.clients import OFF

Address = tuple[str, int]

# A property with such a name says how to connect or to fetch, and so may not be passed over.
_MATTERS = re.compile(r"ssl|sasl|security|plugin|fetch|socket|address|dns|rack|version|blacklist")
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
}
# With librdkafka's defaults.
_HONOURED = {
    "bootstrap.servers": "",
    "client.id": "rdkafka",
    "security.protocol": "plaintext",
    "sasl.mechanism": "GSSAPI",
    "sasl.username": "",
    "sasl.password": "",
    "ssl.ca.location": "",
    "ssl.ca.pem": "",
    "ssl.certificate.location": "",
    "ssl.key.location": "",
    "ssl.key.password": "",
    "ssl.endpoint.identification.algorithm": "https",
    "enable.ssl.certificate.verification": "true",
    "fetch.wait.max.ms": "500",
    "fetch.min.bytes": "1",
    "fetch.max.bytes": "52428800",
    "max.partition.fetch.bytes": "1048576",
    "receive.message.max.bytes": "100000000",
    "socket.timeout.ms": "60000",
    "topic.metadata.refresh.interval.ms": "300000",
    # The consumer takes care of errors, and has a queue. Here no connection is idle or delayed.
    "fetch.error.backoff.ms": "",
    "fetch.queue.backoff.ms": "",
    "socket.keepalive.enable": "",
    "socket.nagle.disable": "",
}
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_KAFKA_PORT = 9092


@dataclass(frozen=True)
class FetchOptions:
    bootstrap: list[Address]
    connection: dict[str, Any]  # aiokafka's arguments
    wait_ms: int
    least_bytes: int
    most_bytes: int
    partition_bytes: int
    decompressed_bytes: int  # of one batch
    timeout_ms: int
    refresh_ms: int


class _LentTokens(AbstractTokenProvider):
    def __init__(self, lend: Callable[[], tuple[str, float]]) -> None:
        self._lend = lend

    async def token(self) -> str:
        return self._lend()[0]


def options_of(settings: Settings) -> FetchOptions:
    """Raises Unsupported, with a reason that shows no secret."""
    given = _HONOURED | {_ALIASES.get(name, name): str(value) for name, value in settings.items()}
    if others := [name for name in given if _MATTERS.search(name) and name not in _HONOURED]:
        raise Unsupported(f"it can't honour {', '.join(others)}")
    protocol = given["security.protocol"].upper()
    connection: dict[str, Any] = {"client_id": given["client.id"], "security_protocol": protocol}
    if protocol.startswith("SASL"):
        connection |= _login(given, settings.get("oauth_cb"))
    if protocol.endswith("SSL"):
        try:
            connection["ssl_context"] = _tls(given)
        except (OSError, ValueError) as error:
            raise Unsupported(f"it can't load the certificates: {error}") from None

    def number(name: str) -> int:
        if not re.fullmatch(r"0|[1-9][0-9]*", given[name]):
            raise Unsupported(f"it can't honour that value of {name}")
        return int(given[name])

    return FetchOptions(
        _addresses(given["bootstrap.servers"]),
        connection,
        wait_ms=number("fetch.wait.max.ms"),
        least_bytes=number("fetch.min.bytes"),
        most_bytes=number("fetch.max.bytes"),
        partition_bytes=number("max.partition.fetch.bytes"),
        decompressed_bytes=number("receive.message.max.bytes"),
        timeout_ms=number("socket.timeout.ms") + number("fetch.wait.max.ms"),
        refresh_ms=number("topic.metadata.refresh.interval.ms"),
    )


def _addresses(servers: str) -> list[Address]:
    try:
        urls = [urlsplit(f"//{x.rpartition('://')[2]}") for x in servers.replace(",", " ").split()]
        if urls and all(url.hostname for url in urls):
            return [(str(url.hostname), url.port or _KAFKA_PORT) for url in urls]
    except ValueError:
        pass
    raise Unsupported("it takes bootstrap.servers only as HOST:PORT")


def _login(given: dict[str, str], lend: Callable[[], tuple[str, float]] | None) -> dict[str, Any]:
    mechanism = given["sasl.mechanism"]
    if mechanism == "OAUTHBEARER" and lend:
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": _LentTokens(lend)}
    if mechanism not in _WITH_PASSWORD:
        raise Unsupported("it signs in only with PLAIN, SCRAM or the pipeline's oauth")
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": given["sasl.username"],
        "sasl_plain_password": given["sasl.password"],
    }


def _tls(given: dict[str, str]) -> ssl.SSLContext:
    """Not Python's default context, which writes its keys to any SSLKEYLOGFILE."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if given["ssl.endpoint.identification.algorithm"].lower() == "none":
        context.check_hostname = False
    if given["enable.ssl.certificate.verification"].lower() in OFF:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    location, pem = given["ssl.ca.location"], given["ssl.ca.pem"]
    if location and pem:
        raise Unsupported("it can't honour both ssl.ca.location and ssl.ca.pem")
    if pem:
        context.load_verify_locations(cadata=pem)
    elif location in ("", "probe"):
        context.load_default_certs()
    elif os.path.isdir(location):
        context.load_verify_locations(capath=location)
    else:
        context.load_verify_locations(cafile=location)
    if certificate := given["ssl.certificate.location"]:
        key = given["ssl.key.location"] or None
        context.load_cert_chain(certificate, key, given["ssl.key.password"])
    return context

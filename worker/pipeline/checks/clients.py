"""The `kafka` and `schema_registry` sections. They hold secrets, so no message shows a value."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from worker.base.hints import nearest, quoted
from worker.pipeline.checks import scalars
from worker.pipeline.checks.kinds import ANY_SCALAR, JsonSchema, Scalar, misshapen
from worker.pipeline.yaml.nodes import Location, Node, Problems

# Given a Kafka property and its value, says what the client has against them, if anything.
PropertyCheck = Callable[[str, str], str | None]

_PROPERTY = re.compile(r"[A-Za-z][A-Za-z0-9_]*(\.[A-Za-z0-9_]+)*")
_VERBATIM = Scalar("a single value", str)


@dataclass(frozen=True)
class Reserved:
    reason: str
    harmless: tuple[str, ...] = ()  # values that are accepted, and left to the worker to set


OFF, ON = ("false", "f", "0"), ("true", "t", "1")
_AUTO_COMMIT = Reserved("Offsets must commit in the same transaction as their rows.", OFF)
_ACKS = Reserved("A transaction needs every in-sync replica to confirm a write.", ("all", "-1"))
_IN_FLIGHT = Reserved("Idempotent writes allow at most 5 requests in flight.", tuple("12345"))
_RETRIES = Reserved("A write is retried until its transaction times out.", ("2147483647",))
RESERVED = {
    "isolation.level": Reserved("Aborted records would be counted.", ("read_committed",)),
    "enable.auto.commit": _AUTO_COMMIT,
    "auto.commit.enable": _AUTO_COMMIT,
    "enable.auto.offset.store": _AUTO_COMMIT,
    "enable.idempotence": Reserved("A retried write would be stored twice.", ON),
    "acks": _ACKS,
    "request.required.acks": _ACKS,
    "max.in.flight": _IN_FLIGHT,
    "max.in.flight.requests.per.connection": _IN_FLIGHT,
    "retries": _RETRIES,
    "message.send.max.retries": _RETRIES,
    "transactional.id": Reserved("Workers that shared one would fence each other."),
    "group.id": Reserved("The pipeline's name is the group id."),
    "auto.offset.reset": Reserved("Lost input would go unnoticed. Use source.start.", ("error",)),
    "enable.partition.eof": Reserved("The worker needs it to tell idleness from a backlog."),
    "partitioner": Reserved(
        "Rows are partitioned as Java clients do it.", ("murmur2", "murmur2_random")
    ),
    "allow.auto.create.topics": Reserved("It creates its topics with their own settings.", OFF),
    "delivery.report.only.error": Reserved("The worker must see how each write ended."),
}


def _entries(node: Node, at: Location, problems: Problems, label: str) -> dict[str, Node]:
    if not isinstance(node.value, dict):
        if node.value is not None:
            misshapen(node, at, problems, label)
        return {}
    entries = {}
    for name, child in node.value.items():
        # A missing space or quote makes a password, or a part of one, look like a key.
        if _PROPERTY.fullmatch(name) and child.value is not None:
            entries[name] = child
        else:
            fix = "Write each as dotted.name: value, with quotes around an unusual value."
            problems.add_line(child.line, f"{at[0]}: this is not a property with a value. {fix}")
    return entries


class KafkaProperties:
    label = "a mapping such as {bootstrap.servers: localhost:9092}"

    def read(self, node: Node, at: Location, problems: Problems) -> dict[str, str]:
        properties = {}
        for name, child in _entries(node, at, problems, self.label).items():
            here = (*at, name)
            if isinstance(child.value, dict):
                problems.add(here, "takes a single value. Join the names with dots instead.")
                continue
            items = child.value if isinstance(child.value, list) else [child]
            values = [_VERBATIM.read(item, here, problems) for item in items]
            # An empty value is no value, so that ${NAME:-} makes a property optional.
            if None in values or not (value := ",".join(values)):
                continue
            # librdkafka also takes its topic properties with this prefix.
            reserved = RESERVED.get(name.removeprefix("topic."))
            if reserved is None:
                properties[name] = value
            elif value.lower() not in reserved.harmless:
                problems.add(here, f"the worker sets this itself. {reserved.reason} Remove it.")
        return properties

    def json_schema(self) -> JsonSchema:
        servers = {"description": "Brokers to connect to first, as host:port."}
        refused = {name: False for name, reserved in RESERVED.items() if not reserved.harmless}
        return {
            "type": ["object", "null"],
            "properties": {"bootstrap.servers": servers, **refused},
            "additionalProperties": {"anyOf": [ANY_SCALAR, {"type": "array"}]},
        }


def _url(text: str) -> str:
    if not all(re.match(r"\s*https?://\S", url) for url in text.split(",")):
        raise ValueError("must start with http:// or https://.")
    return text


def _unshown(kind: Scalar) -> Scalar:
    def parse(text: str) -> Any:
        try:
            return kind.parse(text)
        except ValueError:
            raise ValueError(f"takes {kind.label}.") from None

    return Scalar(kind.label, parse, kind.shape)


_WHOLE = _unshown(scalars.number(whole=True, minimum=0))
REGISTRY_PROPERTIES: Mapping[str, Scalar] = {
    "url": Scalar("a URL", _url),
    "basic.auth.credentials.source": _unshown(scalars.choice("USER_INFO", "URL")),
    "basic.auth.user.info": _VERBATIM,
    "ssl.ca.location": _VERBATIM,
    "ssl.certificate.location": _VERBATIM,
    "ssl.key.location": _VERBATIM,
    "ssl.key.password": _VERBATIM,
    "proxy": _VERBATIM,
    "timeout": _unshown(scalars.number(whole=False, minimum=0)),
    "cache.capacity": _WHOLE,
    "cache.latest.ttl.sec": _WHOLE,
    "max.retries": _WHOLE,
    "retries.wait.ms": _WHOLE,
    "retries.max.wait.ms": _WHOLE,
}
_BEARER = "bearer.auth."
_REGISTRY_SYNONYMS = {
    **dict.fromkeys(("schema.registry.url", "urls", "uri", "host"), "url"),
    **dict.fromkeys(("username", "user", "password", "auth"), "basic.auth.user.info"),
}


class RegistryProperties:
    label = "a mapping such as {url: http://localhost:8081}"

    def read(self, node: Node, at: Location, problems: Problems) -> dict[str, Any]:
        properties = {}
        for name, child in _entries(node, at, problems, self.label).items():
            kind = _VERBATIM if name.startswith(_BEARER) else REGISTRY_PROPERTIES.get(name)
            if kind is not None:
                properties[name] = kind.read(child, (*at, name), problems)
                continue
            meant = nearest(name, REGISTRY_PROPERTIES, _REGISTRY_SYNONYMS)
            fix = f"Did you mean {quoted(meant)}?" if meant else "Remove it."
            problems.add((*at, name), f"unknown key. {fix}")
            properties.setdefault(meant or name, None)
        if "url" not in properties and not isinstance(node.value, str | list):
            problems.add((*at, "url"), "is missing. It takes the registry's URL.")
        return properties

    def json_schema(self) -> JsonSchema:
        return {
            "type": "object",
            "properties": {name: kind.json_schema() for name, kind in REGISTRY_PROPERTIES.items()},
            "patternProperties": {f"^{re.escape(_BEARER)}": ANY_SCALAR},
            "required": ["url"],
            "additionalProperties": False,
        }

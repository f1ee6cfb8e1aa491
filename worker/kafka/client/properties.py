"""Asks librdkafka what it makes of a property, without creating a client."""

import re

from confluent_kafka import KafkaException, Producer

from worker.base.hints import aliases, nearest, quoted
from worker.pipeline.yaml.variables import sounds_secret

# Properties are set in order, and a client is created only if all are accepted.
_UNKNOWN = "twostack.no.such.property"
# Setting this one loads a library.
_UNTRIED = "plugin.library.paths"
_COMMON = (
    "bootstrap.servers",
    "client.id",
    "client.rack",
    "compression.type",
    "group.instance.id",
    "group.protocol",
    "linger.ms",
    "max.poll.interval.ms",
    "message.max.bytes",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "session.timeout.ms",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "transaction.timeout.ms",
)
_SYNONYMS = aliases(
    **{
        "bootstrap.servers": "broker brokers servers bootstrap host url",
        "sasl.username": "user username",
        "message.max.bytes": "max.request.size",
    }
)


def check_property(name: str, value: str) -> str | None:
    """What is wrong with the property, if anything."""
    try:
        if name != _UNTRIED:
            Producer({name: value, _UNKNOWN: ""})
    except (TypeError, AttributeError, ValueError):
        fix = (
            "Write oauth: module:function at the top level." if name == "oauth_cb" else "Remove it."
        )
        return f"takes a Python object, which a pipeline file can't give. {fix}"
    except KafkaException as exception:
        reason = str(exception.args[0].str()).strip().rstrip(".")
        if _UNKNOWN in reason:
            return None
        if reason.startswith("No such configuration property"):
            if name.partition(".")[0] == "oauth":
                return "oauth is a key of the pipeline. Move it out of kafka, to the top level."
            meant = nearest(name, _COMMON, _SYNONYMS)
            fix = f"Did you mean {quoted(meant)}?" if meant else "Java's names may differ."
            return f"librdkafka has no such property. {fix}"
        # More than one word may be a password on a line that slipped.
        if '"' in reason and (sounds_secret(name) or not re.fullmatch(r"[\w.,-]+", value)):
            return "librdkafka refuses this value."
        return f"{reason}."
    return None

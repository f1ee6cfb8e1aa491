"""What librdkafka says about its connections, put into words that help and hold no secret."""

import logging
import re
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from worker.base.errors import TwostackError
from worker.monitoring.logs import Log

_SECRET_NAME = re.compile(r"password|passphrase|secret|jaas|key\.pem|oauthbearer\.config")
_REPEAT_SECONDS = 30
_HIDDEN_TOKENS = 8  # a client may still be using one that has been replaced
_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def is_denied(error: KafkaError) -> bool:
    return error.code() in _DENIED


class ClientErrors:
    """Hears the errors and the log of all of a pipeline's clients. Its callbacks never raise."""

    def __init__(self, name: str, properties: Mapping[str, str], log: Log) -> None:
        self.rejected = False  # the last complaint was about credentials or a certificate
        self.logged = False  # whether complaints go to the log; before that, the caller reports
        self.needs = (  # said when the broker denies something
            f"The worker needs Read on the source and table topics and on group {name}, and Write"
            f" on the sink. On the prefix {name}. it needs Read, Write and Delete for topics, and"
            " Write for transactional ids."
        )
        self.login = "Check sasl.username, sasl.password and sasl.mechanism."  # if it is refused
        self.logger = log
        self._group = name
        self._properties = properties
        self._secrets = [
            str(value) for key, value in properties.items() if value and _SECRET_NAME.search(key)
        ]
        self._tokens: tuple[str, ...] = ()
        self._last: KafkaError | None = None
        self._logged_at = -float(_REPEAT_SECONDS)

    def hide(self, token: str) -> None:
        self._tokens = tuple(dict.fromkeys((token, *self._tokens)))[:_HIDDEN_TOKENS]

    def scrub(self, text: object) -> str:
        scrubbed = str(text)
        for token in self._tokens:
            scrubbed = scrubbed.replace(token, "***")
        for secret in self._secrets:
            scrubbed = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", scrubbed)
        return scrubbed

    def on_error(self, error: KafkaError, doing: str | None = None) -> None:
        """For an error that may pass. `doing` completes "can't"."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            return  # also said of an idle connection; a real failure comes with its own complaint
        self._last = error
        text = error.str().lower()
        self.rejected = "certificate verify failed" in text or (
            error.code() == KafkaError._AUTHENTICATION and "broker transport failure" not in text
        )
        if self.logged and time.monotonic() - self._logged_at >= _REPEAT_SECONDS:
            self._logged_at = time.monotonic()
            subject = f"can't {doing}" if doing else "Kafka"
            self.logger.warning("%s: %s. Retrying.", subject, self.scrub(error.str()))

    def log(self, level: int, template: str, *arguments: Any) -> None:
        """Stands in for a logger. Errors also come through `on_error`, so this is for `debug`."""
        wanted = logging.INFO if "debug" in self._properties else logging.DEBUG
        if self.logger.isEnabledFor(wanted):
            text = self.scrub(template % arguments)
            self.logger.log(wanted, "librdkafka: %s", text)

    def explain(self) -> str:
        """Why no broker answers."""
        servers = self._properties.get("bootstrap.servers", "")
        said = f" ({self.scrub(self._last.str())})" if self._last else ""
        if self.rejected and "certificate verify failed" in said.lower():
            return f"Can't trust the certificate of {servers}{said}. Check ssl.ca.location."
        if self.rejected:
            return f"Kafka at {servers} refused the login{said}. {self.login}"
        return (
            f"Can't reach Kafka at {servers}{said}. "
            "Check that it is running, and bootstrap.servers and security.protocol."
        )

    def failure(self, doing: str, error: KafkaError) -> TwostackError:
        """For an error that trying again won't cure. `doing` completes "can't"."""
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            # Every consumer looks for the group's coordinator, so any of them may hear this first.
            doing = f"use group {self._group}"
        message = f"Can't {doing}: {self.scrub(error.str()).rstrip('.')}."
        if is_denied(error):
            message += f" {self.needs}"
        return TwostackError(message)

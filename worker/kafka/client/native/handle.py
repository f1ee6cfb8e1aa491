"""One librdkafka producer, made from the same settings as confluent-kafka's classes take."""

import ctypes
import logging
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int32, c_int64, c_void_p
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, ThrottleEvent

from worker.kafka.client.native import loops
from worker.kafka.client.native.library import REASON_BYTES, raise_any, rd, text_of
from worker.kafka.client.transport import Settings

_PRODUCER = 0
# A plugin's own properties are unknown until it is loaded.
_FIRST = ("debug", "plugin.library.paths")


def _on_error(hear: Callable[[KafkaError], None], _: int, code: int, why: bytes, __: int) -> None:
    if code != KafkaError._FATAL:  # the client's next call raises that
        hear(KafkaError(code, text_of(why)))


def _on_log(logger: Any, client: int, _: int, facility: bytes, line: bytes) -> None:
    logger.log(logging.DEBUG, "%s [%s] %s", *map(text_of, (facility, rd.name(client), line)))


def _on_throttle(
    hear: Callable[[ThrottleEvent], None], _: int, name: bytes, broker: int, ms: int, __: int
) -> None:
    hear(ThrottleEvent(text_of(name), broker, ms / 1000))


def _on_refresh(lend: Callable[[], tuple[str, float]], client: int, _: bytes, __: int) -> None:
    (token, expiry), reason = lend(), ctypes.create_string_buffer(REASON_BYTES)
    until = int(expiry * 1000)
    if rd.oauthbearer_set_token(client, token.encode(), until, b"", None, 0, reason, len(reason)):
        rd.oauthbearer_set_token_failure(client, reason)  # which makes it ask again


# For each setting that holds a Python object: how it is set, its C arguments, and what adapts it.
_CALLBACKS: dict[str, tuple[Any, tuple[Any, ...], Callable[..., None]]] = {
    "error_cb": (rd.conf_set_error_cb, (c_int, c_char_p, c_void_p), _on_error),
    "logger": (rd.conf_set_log_cb, (c_int, c_char_p, c_char_p), _on_log),
    "throttle_cb": (rd.conf_set_throttle_cb, (c_char_p, c_int32, c_int, c_void_p), _on_throttle),
    "oauth_cb": (rd.conf_set_oauthbearer_token_refresh_cb, (c_char_p, c_void_p), _on_refresh),
}


class Handle:
    """Passed to a call in `rd`, it stands for the client. It is destroyed with its last reference.

    So it outlives every call, even one that has been left behind on another thread.
    """

    def __init__(self, settings: Settings) -> None:
        self.cleanup = ExitStack()
        self.ends: dict[int, c_int64] = {}  # deliveries write to these, as long as the client lives
        self._callbacks: list[Any] = []
        conf, reason = rd.conf_new(), ctypes.create_string_buffer(REASON_BYTES)
        try:
            self._configure(conf, settings | {"log.queue": True})
            rd.conf_set_dr_msg_cb(conf, loops.delivery_callback())
            self.address: int = rd.new(_PRODUCER, conf, reason, len(reason))
            if not self.address:
                failure = f"Failed to create a client: {text_of(reason.value)}"
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, failure))
        except BaseException:
            rd.conf_destroy(conf)  # otherwise the client owns it
            raise
        self._as_parameter_ = c_void_p(self.address)
        self.cleanup.callback(rd.destroy, self.address)
        rd.set_log_queue(self, None)
        if "oauth_cb" in settings:  # a token is then renewed whether or not the client is polled
            raise_any(rd.sasl_background_callbacks_enable(self))

    def __del__(self) -> None:
        self.cleanup.close()

    def _configure(self, conf: int, settings: Settings) -> None:
        reason = ctypes.create_string_buffer(REASON_BYTES)
        for name in sorted(settings, key=lambda name: name not in _FIRST):
            value = settings[name]
            if name in _CALLBACKS:
                install, arguments, adapt = _CALLBACKS[name]
                callback = CFUNCTYPE(None, c_void_p, *arguments)(partial(adapt, value))
                self._callbacks.append(callback)
                install(conf, callback)
            elif rd.conf_set(conf, name.encode(), str(value).encode(), reason, len(reason)):
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, text_of(reason.value)))
        rd.conf_enable_sasl_queue(conf, "oauth_cb" in settings)

"""Schema Registry, through confluent-kafka's client, without holding up the poll loop."""

import importlib
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from worker.errors import ConfigError, TwostackError, Unavailable

SchemaId = int | UUID

EXTRAS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json-schema"}
# Retrying is the caller's job: it has a consumer group to keep alive meanwhile.
_DEFAULTS = {"timeout": 10, "max.retries": 0}
_NUMBERS = (*_DEFAULTS, "cache.capacity", "cache.latest.ttl.sec")
_SECRET_WORDS = ("password", "secret", "user.info", "auth.token")
_PATIENCE_SECONDS = 1.0
_RETRY_SECONDS = 0.5
# The registry's own codes for "no such schema". A bare 404 may come from a proxy or a wrong URL.
_NOT_FOUND = range(40400, 40500)


@dataclass(frozen=True)
class Definition:
    kind: str  # a key of EXTRAS
    text: str
    references: dict[str, str]  # name to text, each after those that it needs


@dataclass(frozen=True)
class _Request:
    answer: "Future[Definition | None]"
    asked: float


def need(module: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"Reading or writing {EXTRAS[kind]} needs a package that is not installed"
            f" ({error.name}). Install twostack-worker[{EXTRAS[kind]}]."
        ) from None


class Registry:
    def __init__(
        self,
        settings: Mapping[str, Any] | None,
        kind: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not settings or not settings.get("url"):
            raise ConfigError(f"The format {EXTRAS[kind]} needs schema_registry.url.")
        self._library = need("confluent_kafka.schema_registry", kind)
        self._clock = clock
        self._requests: dict[SchemaId, _Request] = {}
        self._secrets = _secrets_in(settings)
        self._name = self._scrubbed(f"Schema Registry at {settings['url']}")
        try:
            self._client = self._library.SchemaRegistryClient(_client_settings(settings))
        except (ValueError, TypeError, OSError) as error:
            raise ConfigError(self._scrubbed(f"schema_registry: {error}")) from None

    def definition(self, schema_id: SchemaId) -> Definition | None:
        """None if the registry knows no such schema.

        Waits only briefly, and only the first time. The request goes on in the background, and a
        later call takes its answer.
        """
        request = self._requests.get(schema_id)
        if request is None or self._is_stale_failure(request):
            patience = _PATIENCE_SECONDS if request is None else 0.05
            request = self._requests[schema_id] = _Request(Future(), self._clock())
            threading.Thread(target=self._fetch, args=(schema_id, request), daemon=True).start()
            with suppress(TimeoutError):
                request.answer.exception(patience)
        if not request.answer.done():
            raise Unavailable(f"{self._name} has not answered yet.")
        if (error := request.answer.exception()) is not None:
            raise self._unavailable(error)
        return self._requests.pop(schema_id).answer.result()

    def register_avro(self, subject: str, text: str) -> int:
        try:
            return int(self._client.register_schema(subject, self._library.Schema(text, "AVRO")))
        except Exception as error:
            if getattr(error, "http_status_code", None) not in (409, 422):
                raise self._unavailable(error) from None
            problem = f"{self._name} refused the rows' schema for the subject {subject}: {error}."
            advice = "Write to a new sink.topic, or relax that subject's compatibility."
            raise TwostackError(self._scrubbed(f"{problem} {advice}")) from None

    def _is_stale_failure(self, request: _Request) -> bool:
        failed = request.answer.done() and request.answer.exception() is not None
        return failed and self._clock() - request.asked >= _RETRY_SECONDS

    def _fetch(self, schema_id: SchemaId, request: _Request) -> None:
        try:
            request.answer.set_result(self._read(schema_id))
        except Exception as error:
            if getattr(error, "error_code", None) in _NOT_FOUND:
                request.answer.set_result(None)
            else:
                request.answer.set_exception(error)

    def _read(self, schema_id: SchemaId) -> Definition:
        # Protobuf then comes as a descriptor, which needs no compiler. Other kinds ignore it.
        if isinstance(schema_id, UUID):
            schema = self._client.get_schema_by_guid(str(schema_id), fmt="serialized")
        else:
            schema = self._client.get_schema(schema_id, fmt="serialized")
        if not isinstance(schema.schema_str, str):
            raise ValueError("its answer holds no schema")
        kind = schema.schema_type or "AVRO"
        references: dict[str, str] = {}
        if kind != "JSON":
            self._read_references(schema, references, set())
        return Definition(kind, schema.schema_str, references)

    def _read_references(self, schema: Any, texts: dict[str, str], seen: set[str]) -> None:
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                inner = self._client.get_version(
                    reference.subject, reference.version, deleted=True, fmt="serialized"
                ).schema
                self._read_references(inner, texts, seen)
                texts[reference.name] = inner.schema_str

    def _unavailable(self, error: BaseException) -> Unavailable:
        status = getattr(error, "http_status_code", None)
        if status in (401, 403):
            problem = f"refused access (HTTP {status}). Check the credentials in schema_registry."
        elif status == 404:
            problem = "answered HTTP 404, as if it were no registry. Check schema_registry.url."
        elif status is not None:
            problem = f"answered HTTP {status}."
        else:
            problem = (
                f"can't be reached: {self._scrubbed(str(error))[:200] or type(error).__name__}."
            )
        return Unavailable(f"{self._name} {problem}")

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _client_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {**_DEFAULTS, **settings}
    # Java clients need this line, and it is often copied from them.
    merged.pop("basic.auth.credentials.source", None)
    for name, value in merged.items():
        if isinstance(value, str) and (name in _NUMBERS or name.endswith(".ms")):
            merged[name] = float(value)
    return merged


def _secrets_in(settings: Mapping[str, Any]) -> list[str]:
    """The longest first, since one may hold another."""
    secrets = {str(v) for name, v in settings.items() if any(w in name for w in _SECRET_WORDS)}
    for url in f"{settings['url']},{settings.get('proxy', '')}".split(","):
        login = url.rpartition("@")[0].split("://", 1)[-1]
        secrets |= {login, unquote(login)}
    secrets |= {secret.partition(":")[2] for secret in secrets}
    return sorted(filter(None, secrets), key=len, reverse=True)

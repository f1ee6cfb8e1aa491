"""Requests to Schema Registry, through confluent-kafka's client. Each waits for its answer."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote
from uuid import UUID

from worker.base.errors import ConfigError, TwostackError, Unavailable

SchemaId = int | UUID

EXTRAS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json-schema"}
# Retrying is the caller's job: it has a consumer group to keep alive meanwhile.
_DEFAULTS = {"timeout": 10, "max.retries": 0}
_SECRET_WORDS = ("password", "secret", "user.info", "auth.token")
# The registry's own codes for "no such schema". A bare 404 may come from a proxy or a wrong URL.
_NOT_FOUND = range(40400, 40500)
# What a registry answers to a question that it does not have, or not for this login.
_NOT_OFFERED = (400, 401, 403, 404, 405, 422, 501)
# What one answers when it can't give a schema in the format that was asked for.
_NO_SUCH_FORMAT = (400, 422, 500, 501)
# A subject outside the default context is written :.context:subject.
_CONTEXT = re.compile(r":\.[^:]*:")
_EVERY_SUBJECT = {"subjectPrefix": ":*:", "deleted": "true"}


@dataclass
class RegisteredSchema:
    kind: str  # a key of EXTRAS, unless the registry has types of its own
    text: str
    # Name to text, each after those that it needs.
    references: dict[str, str] = field(default_factory=dict)
    missing: str = ""  # a reference that the registry did not give


@dataclass(frozen=True)
class Listing:
    ids: frozenset[SchemaId]
    requests: int  # that it took


def need(module: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"Reading or writing {EXTRAS[kind]} needs a package that is not installed"
            f" ({error.name}). Install twostack-worker[{EXTRAS[kind]}]."
        ) from None


class Registry:
    def __init__(self, settings: Mapping[str, Any] | None, kind: str) -> None:
        if not settings or not settings.get("url"):
            raise ConfigError(f"The format {EXTRAS[kind]} needs schema_registry.url.")
        self._library = need("confluent_kafka.schema_registry", kind)
        self._fetched: set[SchemaId] = set()
        self._secrets = _secrets_in(settings)
        self.name = self._scrubbed(f"Schema Registry at {settings['url']}")
        try:
            self._client = self._library.SchemaRegistryClient(_client_settings(settings))
        except (ValueError, TypeError, OSError) as error:
            raise ConfigError(self._scrubbed(f"schema_registry: {error}")) from None
        # The client's own methods cache for ever, drop an answer's subject, and can't list schemas.
        self._get: Callable[..., Any] = self._client._rest_client.get

    def fetch(self, schema_id: SchemaId, subject: str) -> RegisteredSchema | None:
        """None if the registry knows no such schema. `subject` leads it to the right context."""
        if isinstance(schema_id, int):
            answer = self._schema_at(f"schemas/ids/{schema_id}", {"subject": subject})
        else:
            try:
                answer = self._schema_at(f"schemas/guids/{schema_id}", {})
            except Exception as error:
                if getattr(error, "http_status_code", None) != 404:
                    raise
                # Most registries have no GUIDs. This raises if it is the URL that is wrong.
                answer = None
                self._find(f"{_path(subject)}/versions", {})
        if answer is None:
            return None
        registered = RegisteredSchema(_kind_in(answer), answer["schema"])
        if registered.kind != "JSON":
            self._read_references(answer, registered, set())
        self._fetched.add(schema_id)
        return registered

    def subjects_of(self, schema_id: int, subject: str) -> list[str]:
        """Without their contexts; none if the registry does not tell."""
        query = {"subject": subject, "deleted": "true"}
        versions = self._if_offered(f"schemas/ids/{schema_id}/versions", query) or ()
        return sorted({each["subject"].removeprefix(_context(each)) for each in versions})

    def has_subject(self, subject: str) -> bool:
        return bool(self._if_offered(f"{_path(subject)}/versions", {}))

    def listing(self) -> Listing:
        """Every id and GUID, in every context. Raises if the registry does not give them all."""
        fetched = frozenset(self._fetched)
        for method in (self._list_schemas, self._list_subjects):
            listing = method()
            # A list that lacks a schema which was read earlier can't prove anything absent.
            if listing.ids and fetched <= listing.ids:
                return listing
        if fetched:
            raise ValueError("its list of schemas is incomplete")
        return listing

    def register_avro(self, subject: str, text: str) -> int:
        try:
            return int(self._client.register_schema(subject, self._library.Schema(text, "AVRO")))
        except Exception as error:
            if getattr(error, "http_status_code", None) not in (409, 422):
                raise self.unavailable(error) from None
            problem = f"{self.name} refused the rows' schema for the subject {subject}: {error}."
            advice = "Write to a new sink.topic, or relax that subject's compatibility."
            raise TwostackError(self._scrubbed(f"{problem} {advice}")) from None

    def _schema_at(self, path: str, query: Mapping[str, Any]) -> Any:
        """Protobuf comes as a descriptor if the registry can give one, as that needs no compiler.

        The first request names no format: most of Confluent's releases fail for the other kinds.
        """
        answer = self._find(path, query)
        if answer is None or _kind_in(answer) != "PROTOBUF":
            return answer
        try:
            return answer | {"schema": self._get(path, {**query, "format": "serialized"})["schema"]}
        except Exception as error:
            if getattr(error, "http_status_code", None) in _NO_SUCH_FORMAT:
                return answer
            raise

    def _read_references(self, answer: Any, registered: RegisteredSchema, seen: set[str]) -> None:
        for reference in answer.get("references") or ():
            name, version = reference["name"], reference["version"]
            if name in seen:
                continue
            seen.add(name)
            # A reference lies in its parent's context, unless it names another.
            subject = ("" if _context(reference) else _context(answer)) + reference["subject"]
            inner = self._schema_at(f"{_path(subject)}/versions/{version}", {"deleted": "true"})
            if inner is None:
                registered.missing = f"{name} (subject {subject}, version {version})"
            else:
                self._read_references(inner | {"subject": subject}, registered, seen)
                registered.references[name] = inner["schema"]

    def _list_schemas(self) -> Listing:
        """A page at a time. A registry that has no pages gives the same again."""
        ids: set[SchemaId] = set()
        seen: set[tuple[str, int]] = set()
        offset = requests = 0
        while True:
            page = self._if_offered("schemas", _EVERY_SUBJECT | {"offset": offset})
            requests += 1
            if page is None and offset:
                return Listing(frozenset(), requests)
            versions = {(each["subject"], each["version"]) for each in page or ()}
            if versions <= seen:
                return Listing(frozenset(ids), requests)
            seen |= versions
            offset += len(page)
            ids.update(*map(_ids_in, page))

    def _list_subjects(self) -> Listing:
        """A version at a time, for the registries that have no list of schemas."""
        ids: set[SchemaId] = set()
        deleted, requests = {"deleted": "true"}, 1
        for subject in self._get("subjects", deleted):
            versions = self._find(f"{_path(subject)}/versions", deleted) or ()
            requests += 1 + len(versions)
            for version in versions:
                if answer := self._find(f"{_path(subject)}/versions/{version}", deleted):
                    ids.update(_ids_in(answer))
        return Listing(frozenset(ids), requests)

    def _find(self, path: str, query: Mapping[str, Any]) -> Any:
        """None if the registry says that there is no such thing."""
        try:
            return self._get(path, query) or {}
        except Exception as error:
            if getattr(error, "error_code", None) in _NOT_FOUND:
                return None
            raise

    def _if_offered(self, path: str, query: Mapping[str, Any]) -> Any:
        try:
            return self._get(path, query)
        except Exception as error:
            if getattr(error, "http_status_code", None) in _NOT_OFFERED:
                return None
            raise

    def unavailable(self, error: BaseException) -> Unavailable:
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
        return Unavailable(f"{self.name} {problem}")

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _path(subject: str) -> str:
    return f"subjects/{quote(subject, safe='')}"


def _context(answer: Mapping[str, Any]) -> str:
    match = _CONTEXT.match(answer.get("subject") or "")
    return match[0] if match else ""


def _kind_in(answer: Any) -> str:
    if not isinstance(answer, dict) or not isinstance(answer.get("schema"), str):
        raise ValueError("its answer holds no schema")
    return str(answer.get("schemaType") or "AVRO")


def _ids_in(answer: Mapping[str, Any]) -> list[SchemaId]:
    return [int(answer["id"]), *([UUID(answer["guid"])] if answer.get("guid") else [])]


def _client_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {**_DEFAULTS, **settings}
    # Java clients need this line, and it is often copied from them.
    merged.pop("basic.auth.credentials.source", None)
    return merged


def _secrets_in(settings: Mapping[str, Any]) -> list[str]:
    """The longest first, since one may hold another."""
    secrets = {str(v) for name, v in settings.items() if any(w in name for w in _SECRET_WORDS)}
    for url in f"{settings['url']},{settings.get('proxy', '')}".split(","):
        login = url.rpartition("@")[0].split("://", 1)[-1]
        secrets |= {login, unquote(login)}
    secrets |= {secret.partition(":")[2] for secret in secrets}
    return sorted(filter(None, secrets), key=len, reverse=True)

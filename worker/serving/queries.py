"""The routes that ask for keys' rows: who may, what they may send, and what they are told."""

import asyncio
import hmac
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from worker.engine.asked_keys import AskedKey
from worker.kafka.run.answering import Desk
from worker.monitoring.metrics import Metrics
from worker.serving.forwarding import Finder, Unanswerable
from worker.values import literal

MOST_KEYS = 10_000
MOST_BYTES = 4 << 20
BODY_SECONDS = 5.0
_OUTCOMES = {200: "ok", 401: "unauthorized", 503: "unavailable"}


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[msgspec.Raw]


class _Refused(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        body = msgspec.json.encode({"error": reason})
        self.response = _json(body, status, headers)


class Queries:
    """`rows` finds any key. `owned` is for other workers, and never asks further."""

    def __init__(self, desks: Mapping[str, Desk], metrics: Metrics) -> None:
        self._desks, self._metrics, self._finder = desks, metrics, Finder()

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_route("*", "/v1/pipelines/{name}/{route:rows|owned}", self._handle)

    async def close(self) -> None:
        await self._finder.close()

    async def _handle(self, request: web.Request) -> web.Response:
        name, began = request.match_info["name"], time.perf_counter()
        desk, is_peer = self._desks.get(name), request.match_info["route"] == "owned"
        if desk is None or desk.pipeline.serve is None:
            return _Refused(404, f"no pipeline named {literal(name)} has serve here").response
        keys, forwarded = [], False
        try:
            _check_token(request, desk.pipeline.serve.token)
            keys = await _read_keys(request, desk)
            if is_peer:
                return web.Response(
                    body=msgspec.msgpack.encode(await self._finder.here(desk, keys))
                )
            rows, forwarded = await self._finder.anywhere(desk, keys)
            response = _json(b'{"rows":[%b]}' % b",".join(rows))
        except _Refused as refusal:
            response = refusal.response
        except Unanswerable as problem:
            response = _Refused(503, str(problem), {"Retry-After": "1"}).response
        if not is_peer:
            outcome, seconds = _OUTCOMES.get(response.status, "bad"), time.perf_counter() - began
            self._metrics.queried(name, outcome, len(keys), forwarded, seconds)
        return response


def _check_token(request: web.Request, token: str | None) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode(errors="replace"), (token or "").encode())
    if token is not None and not (is_right and scheme.lower() == "bearer"):
        reason = "send the pipeline's serve.token, as Authorization: Bearer TOKEN"
        raise _Refused(401, reason, {"WWW-Authenticate": "Bearer"})


async def _read_keys(request: web.Request, desk: Desk) -> list[AskedKey]:
    try:
        if request.method == "GET":
            given = _from_query(request.rel_url.raw_query_string, bool(desk.pipeline.key))
        elif request.method == "POST":
            given = _from_body(await _read_body(request))
        else:
            raise _Refused(405, "use GET or POST", {"Allow": "GET, POST"})
        return [desk.keys.parse(key) for key in given]
    except ValueError as error:
        raise _Refused(400, str(error)) from None


def _from_query(query: str, needs_key: bool) -> list[Any]:
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise ValueError("the query is not UTF-8") from None
    for name, _ in pairs:
        if name != "key":
            raise ValueError(f"the only parameter is key, and this has {literal(name)}")
    if needs_key and not pairs:
        raise ValueError("name a key, as in ?key=c-42")
    return _few([value for _, value in pairs] or [""])


def _from_body(body: bytes) -> list[Any]:
    try:
        return list(map(msgspec.json.decode, _few(msgspec.json.decode(body, type=_Body).keys)))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ValueError(f'the body must be like {{"keys": ["c-42"]}}: {error}') from None


def _few(keys: list[Any]) -> list[Any]:
    if len(keys) > MOST_KEYS:
        raise ValueError(f"that is {len(keys):,} keys, and the limit is {MOST_KEYS:,}")
    return keys


async def _read_body(request: web.Request) -> bytes:
    too_large = f"the body is longer than {MOST_BYTES >> 20} MiB"
    if (request.content_length or 0) > MOST_BYTES:
        raise _Refused(413, too_large)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _Refused(413, too_large) from None
    except TimeoutError:
        raise _Refused(408, f"the body did not arrive in {BODY_SECONDS:g} s") from None
    except web.RequestPayloadError:
        raise ValueError("the body is cut short") from None


def _json(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    always = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    headers = always | (headers or {})
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)

"""The routes that ask for keys' rows: who may, what they may send, and what they are told."""

import asyncio
import hmac
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from worker.base.values import literal
from worker.engine.intake.asked_keys import AskedKey
from worker.kafka.run.answering import Desk
from worker.monitoring.metrics import Metrics
from worker.serving.budget import Booking, Budget
from worker.serving.connections import send
from worker.serving.forwarding import KEYS_A_TURN, Finder, check_size
from worker.serving.refusals import JSON_HEADERS, Refused, busy
from worker.serving.resting import Rests

MOST_KEYS = 10_000
MOST_BYTES = 4 << 20
BODY_SECONDS = 5.0
# Decoding can't be interrupted, and takes its time for each value.
_MOST_COMMAS = 250_000
_MOST_KEY_JSON = 32 << 10
_KEY_BYTES = 400  # of the objects around a key and its answer
_OUTCOMES = {200: "ok", 401: "unauthorized", 503: "unavailable"}


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[msgspec.Raw]


class Queries:
    """`rows` finds any key. `owned` is for other workers, and never asks further.

    A pipeline that has `serve` is in `desks` from the start, with None until it has a desk.
    """

    def __init__(self, desks: Mapping[str, Desk | None], metrics: Metrics, rests: Rests) -> None:
        self._desks, self._metrics, self._rests = desks, metrics, rests
        self._finder, self._budget = Finder(rests), Budget()

    def add_routes(self, router: web.UrlDispatcher, own: str = "") -> None:
        """`own` starts the paths of this process, if it is one of several."""
        if own:
            router.add_post(own + "/v1/pipelines/{name}/{route:owned}", self._handle)
        router.add_route("*", "/v1/pipelines/{name}/{route:rows|owned}", self._handle)
        router.add_route("*", "/v1/{other:.*}", self._unknown)

    async def close(self) -> None:
        await self._finder.close()

    async def _unknown(self, _: web.Request) -> web.Response:
        raise Refused(404, "the route for queries is /v1/pipelines/NAME/rows")

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        if (desk := self._desks.get(name)) is None and name in self._desks:
            raise busy("this worker is starting")
        if desk is None or desk.pipeline.serve is None:
            raise Refused(404, f"no pipeline named {literal(name)} has serve here")
        with self._budget.booking() as booking:
            if request.match_info["route"] == "rows":
                return await send(request, JSON_HEADERS, await self._rows(request, desk, booking))
            keys = await self._read_keys(request, desk, booking)
            answers = msgspec.msgpack.encode(await self._finder.here(desk, keys, booking))
            return await send(request, {}, [answers])

    async def _rows(self, request: web.Request, desk: Desk, booking: Booking) -> list[bytes]:
        """The body's pieces. A key that is named twice is answered once."""
        began = time.perf_counter()
        try:
            keys = await self._read_keys(request, desk, booking)
            different = sorted(dict.fromkeys(keys), key=lambda key: desk.home_of(key) or ())
            answers, forwarded = await self._finder.anywhere(desk, different, booking)
            by_key = dict(zip(different, answers, strict=True))
            rows = [row for key in keys for row in by_key[key][2]]
            check_size(sum(map(len, rows)))
        except Refused as refusal:
            self._count(desk, refusal.status, 0, False, began)
            raise
        self._count(desk, 200, len(keys), forwarded, began)
        pieces = [b","] * (2 * len(rows) - 1)
        pieces[::2] = rows
        return [b'{"rows":[', *pieces, b"]}"]

    def _count(self, desk: Desk, status: int, keys: int, forwarded: bool, began: float) -> None:
        outcome, seconds = _OUTCOMES.get(status, "bad"), time.perf_counter() - began
        self._metrics.queried(desk.pipeline.name, outcome, keys, forwarded, seconds)

    async def _read_keys(
        self, request: web.Request, desk: Desk, booking: Booking
    ) -> list[AskedKey]:
        _check_token(request, desk.pipeline.serve.token if desk.pipeline.serve else None)
        keys: list[AskedKey] = []
        try:
            if request.method == "GET":
                given = _from_query(request.rel_url.raw_query_string, bool(desk.pipeline.key))
            elif request.method == "POST":
                given = _from_body(await read_body(request, booking))
            else:
                raise Refused(405, "use GET or POST", {"Allow": "GET, POST"})
            for key in given:
                keys.append(desk.keys.parse(key))
                if len(keys) % KEYS_A_TURN == 0:
                    booking.add(KEYS_A_TURN * _KEY_BYTES)
                    self._rests.take()
                    await asyncio.sleep(0)
        except ValueError as error:
            raise Refused(400, str(error)) from None
        return keys


def _check_token(request: web.Request, token: str | None) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode(errors="replace"), (token or "").encode())
    if token is not None and not (is_right and scheme.lower() == "bearer"):
        reason = "send the pipeline's serve.token, as Authorization: Bearer TOKEN"
        raise Refused(401, reason, {"WWW-Authenticate": "Bearer"})


def _from_query(query: str, needs_key: bool) -> Iterable[Any]:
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


def _from_body(body: bytes) -> Iterator[Any]:
    if body.count(b",") > _MOST_COMMAS:
        raise ValueError(f"that is too many values, and the limit is {MOST_KEYS:,} keys")
    try:
        for key in _few(msgspec.json.decode(body, type=_Body).keys):
            if len(key) > _MOST_KEY_JSON:
                raise ValueError("a key is longer than any key can be")
            yield msgspec.json.decode(key)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ValueError(f'the body must be like {{"keys": ["c-42"]}}: {error}') from None


def _few(keys: list[Any]) -> list[Any]:
    if len(keys) > MOST_KEYS:
        raise ValueError(f"that is {len(keys):,} keys, and the limit is {MOST_KEYS:,}")
    return keys


async def read_body(request: web.Request, booking: Booking) -> bytes:
    too_large = f"the body is longer than {MOST_BYTES >> 20} MiB"
    if (request.content_length or 0) > MOST_BYTES:
        raise Refused(413, too_large)
    booking.add(2 * (request.content_length or MOST_BYTES))  # as it came, and as keys
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise Refused(413, too_large) from None
    except TimeoutError:
        raise Refused(408, f"the body did not arrive in {BODY_SECONDS:g} s") from None
    except web.RequestPayloadError:
        raise ValueError("the body is cut short") from None

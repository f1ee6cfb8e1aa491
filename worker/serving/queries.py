"""The routes that ask for keys' rows: who may, what they may send, and what they are told."""

import asyncio
import hmac
import time
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain, starmap
from typing import Any

import msgspec
from aiohttp import web

from worker.base.values import literal
from worker.engine.intake.asked_events import AskedEvent
from worker.engine.intake.asked_keys import AskedKey
from worker.kafka.run.answering import Desk
from worker.monitoring.metrics import Metrics
from worker.serving.budget import Booking, Budget
from worker.serving.connections import send
from worker.serving.forwarding import KEYS_A_TURN, Finder, check_size
from worker.serving.refusals import JSON_HEADERS, Refused, busy
from worker.serving.requests import from_body, from_query, read_body
from worker.serving.resting import Rests

_KEY_BYTES = 400  # of the objects around a key and its answer
_OUTCOMES = {200: "ok", 401: "unauthorized", 503: "unavailable"}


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
            keys, _ = await self._read(request, desk, booking)
            answers = msgspec.msgpack.encode(await self._finder.here(desk, keys, booking))
            return await send(request, {}, [answers])

    async def _rows(self, request: web.Request, desk: Desk, booking: Booking) -> list[bytes]:
        """The body's pieces. A key that is named twice is answered once."""
        began = time.perf_counter()
        try:
            keys, events = await self._read(request, desk, booking)
            different = sorted(dict.fromkeys(keys), key=lambda key: desk.home_of(key) or ())
            answers, forwarded = await self._finder.anywhere(desk, different, booking)
            found = {key: answer[2] for key, answer in zip(different, answers, strict=True)}
            if events:
                rows = await self._finish(desk, events, found, booking)
            else:
                rows = [row for key in keys for row in found[key]]
            check_size(sum(map(len, rows)))
        except Refused as refusal:
            self._count(desk, refusal.status, 0, False, began)
            raise
        self._count(desk, 200, len(keys), forwarded, began)
        pieces = [b","] * (2 * len(rows) - 1)
        pieces[::2] = rows
        return [b'{"rows":[', *pieces, b"]}"]

    async def _finish(
        self,
        desk: Desk,
        events: list[AskedEvent],
        found: Mapping[AskedKey, list[bytes]],
        booking: Booking,
    ) -> list[bytes]:
        rows: list[bytes] = []
        size = 0
        for first in range(0, len(events), KEYS_A_TURN):
            parts = [
                (own.text, found[own], [raw for key in others for raw in found[key]], included)
                for (own, *others), included in events[first : first + KEYS_A_TURN]
            ]
            more = await self._finder.take_turn(desk, partial(desk.finish, parts))
            check_size(size := size + sum(map(len, more)))
            booking.add(sum(map(len, more)))
            rows += more
            await asyncio.sleep(0)
        return rows

    def _count(self, desk: Desk, status: int, keys: int, forwarded: bool, began: float) -> None:
        outcome, seconds = _OUTCOMES.get(status, "bad"), time.perf_counter() - began
        self._metrics.queried(desk.pipeline.name, outcome, keys, forwarded, seconds)

    async def _read(
        self, request: web.Request, desk: Desk, booking: Booking
    ) -> tuple[list[AskedKey], list[AskedEvent]]:
        """The keys are those of the events, if there are any."""
        _check_token(request, desk.pipeline.serve.token if desk.pipeline.serve else None)
        try:
            if request.method == "GET":
                given = from_query(request.rel_url.raw_query_string, bool(desk.pipeline.key))
                return await self._listed(map(desk.keys.parse, given), booking), []
            if request.method != "POST":
                raise Refused(405, "use GET or POST", {"Allow": "GET, POST"})
            data = await read_body(request, booking)
            body = from_body(data, request.match_info["route"] == "owned")
            events = await self._read_events(desk, body.events or [], booking)
            keys = chain(
                map(desk.keys.parse, body.given_keys()),
                starmap(desk.keys.of_event, body.questions or ()),
                (key for event in events for key in event.keys),
            )
            return await self._listed(keys, booking), events
        except ValueError as error:
            raise Refused(400, str(error)) from None

    async def _read_events(
        self, desk: Desk, texts: list[Any], booking: Booking
    ) -> list[AskedEvent]:
        events: list[AskedEvent] = []
        while len(events) < len(texts):
            events += await self._finder.take_turn(desk, partial(desk.read, texts, len(events)))
            await asyncio.sleep(0)
        booking.add(sum(map(len, texts)) + _KEY_BYTES * len(events))
        return events

    async def _listed(self, given: Iterable[AskedKey], booking: Booking) -> list[AskedKey]:
        keys: list[AskedKey] = []
        for key in given:
            keys.append(key)
            if len(keys) % KEYS_A_TURN == 0:
                booking.add(KEYS_A_TURN * _KEY_BYTES)
                self._rests.take()
                await asyncio.sleep(0)
        return keys


def _check_token(request: web.Request, token: str | None) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode(errors="replace"), (token or "").encode())
    if token is not None and not (is_right and scheme.lower() == "bearer"):
        reason = "send the pipeline's serve.token, as Authorization: Bearer TOKEN"
        raise Refused(401, reason, {"WWW-Authenticate": "Bearer"})

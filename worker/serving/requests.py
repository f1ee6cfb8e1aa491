"""What a request for rows may hold: keys, events, or what another worker has made of events."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from worker.base.time_bounds import NO_START
from worker.base.values import literal
from worker.serving.budget import Booking
from worker.serving.refusals import Refused

MOST_KEYS = 10_000
MOST_BYTES = 4 << 20
BODY_SECONDS = 5.0
# Decoding can't be interrupted, and takes its time for each value.
_MOST_COMMAS = 250_000
_MOST_KEY_JSON = 32 << 10
_MOST_EVENT_JSON = 1 << 20
_EXAMPLE = 'the body must be like {"keys": ["c-42"]} or {"events": [{"card": "c-42"}]}'

# An event's key, the id of the aggregates' own that it is, and the event's time.
Question = tuple[str, str, Annotated[int, msgspec.Meta(gt=-NO_START, lt=NO_START)] | None]


class Body(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[msgspec.Raw] | None = None
    events: list[msgspec.Raw] | None = None
    questions: list[Question] | None = None

    def given_keys(self) -> Iterator[Any]:
        for key in self.keys or ():
            if len(key) > _MOST_KEY_JSON:
                raise ValueError("a key is longer than any key can be")
            yield _decoded(key, Any)


def from_query(query: str, needs_key: bool) -> Iterable[Any]:
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise ValueError("the query is not UTF-8") from None
    for name, _ in pairs:
        if name != "key":
            raise ValueError(f"the only parameter is key, and this has {literal(name)}")
    if needs_key and not pairs:
        raise ValueError("name a key, as in ?key=c-42")
    _check_count(len(pairs), "keys")
    return [value for _, value in pairs] or [""]


def from_body(data: bytes, is_from_a_worker: bool) -> Body:
    if data.count(b",") > _MOST_COMMAS:
        raise ValueError(f"that is too many values, and the limit is {MOST_KEYS:,} keys")
    body: Body = _decoded(data, Body)
    other = body.questions if is_from_a_worker else body.events
    if [body.keys, body.events, body.questions].count(None) != 2 or body.keys is other is None:
        raise ValueError(_EXAMPLE)
    _check_count(len(body.keys or ()), "keys")
    _check_count(len(body.events or ()), "events")
    if any(len(event) > _MOST_EVENT_JSON for event in body.events or ()):
        raise ValueError(f"an event is longer than {_MOST_EVENT_JSON >> 20} MiB")
    return body


def _decoded(data: Any, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ValueError(f"{_EXAMPLE}: {error}") from None


def _check_count(count: int, what: str) -> None:
    if count > MOST_KEYS:
        raise ValueError(f"that is {count:,} {what}, and the limit is {MOST_KEYS:,}")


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

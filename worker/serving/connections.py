"""Bounds the connections, and the time that each may take, whatever their clients do."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import aiohttp
from aiohttp import web

MOST_CONNECTIONS = 256
IDLE_SECONDS = 10.0  # to send a request's headers, or the next request
BUSY_SECONDS = 30.0  # from its headers until the answer has been taken
STALL_SECONDS = 5.0  # to take the next chunk of an answer
_CHUNK_BYTES = 64 << 10
_NO_ROOM = b'{"error":"this worker has too many connections"}'
_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\nConnection: close\r\n\r\n%b" % (len(_NO_ROOM), _NO_ROOM)
)


def session_to_workers(patience: float, most_connections: int = 100) -> aiohttp.ClientSession:
    """It drops an idle connection before the other worker would. 0 connections means no limit."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=most_connections, limit_per_host=32, keepalive_timeout=IDLE_SECONDS / 2
        ),
        timeout=aiohttp.ClientTimeout(total=patience),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )


async def send(
    request: web.Request, headers: Mapping[str, str], pieces: list[bytes]
) -> web.StreamResponse:
    """Writes a body no faster than its client reads, and drops a client that stops."""
    size = sum(map(len, pieces))
    if size <= _CHUNK_BYTES or request.method == "HEAD":
        return web.Response(body=b"".join(pieces), headers=headers)
    response = web.StreamResponse(headers=headers)
    response.content_length = size
    await response.prepare(request)
    try:
        for chunk in _chunks(pieces):
            async with asyncio.timeout(STALL_SECONDS):
                await response.write(chunk)
            await asyncio.sleep(0)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionAbortedError from None
    return response


def _chunks(pieces: list[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _CHUNK_BYTES):
            chunk += piece[start : start + _CHUNK_BYTES]
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    yield bytes(chunk)


async def _readable(listener: socket.socket) -> None:
    """`sock_accept` logs a traceback if a client comes just as it is cancelled."""
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(listener)


class Connections:
    """At the limit, the one that has been idle longest makes room, so health checks get through."""

    def __init__(self) -> None:
        self._deadlines: dict[web.RequestHandler, float] = {}
        self._busy: set[web.RequestHandler] = set()

    async def accept(
        self, listener: socket.socket, server: Callable[[], web.RequestHandler]
    ) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = listener.accept()
                if self._make_room():
                    _, handler = await loop.connect_accepted_socket(server, client)
                    self._deadlines.setdefault(handler, loop.time() + IDLE_SECONDS)
                    continue
                with client:
                    client.setblocking(False)
                    client.send(_FULL)
                await asyncio.sleep(0)
            except BlockingIOError:
                await _readable(listener)
            except OSError:  # the client has gone, or the process has no descriptors left
                await asyncio.sleep(0.01)

    @contextmanager
    def serving(self, handler: web.RequestHandler) -> Iterator[None]:
        self._busy.add(handler)
        self._allow(handler, BUSY_SECONDS)
        try:
            yield
        finally:
            self._busy.discard(handler)
            if handler in self._deadlines:
                self._allow(handler, IDLE_SECONDS)

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            now = asyncio.get_running_loop().time()
            for handler in [each for each, time in self._deadlines.items() if time <= now]:
                self._drop(handler)

    def _make_room(self) -> bool:
        if len(self._deadlines) >= MOST_CONNECTIONS:
            self._deadlines = {
                each: time for each, time in self._deadlines.items() if each.transport
            }
        if len(self._deadlines) >= MOST_CONNECTIONS and (
            idle := self._deadlines.keys() - self._busy
        ):
            self._drop(min(idle, key=self._deadlines.__getitem__))
        return len(self._deadlines) < MOST_CONNECTIONS

    def _allow(self, handler: web.RequestHandler, seconds: float) -> None:
        self._deadlines[handler] = asyncio.get_running_loop().time() + seconds

    def _drop(self, handler: web.RequestHandler) -> None:
        del self._deadlines[handler]
        if handler.transport:
            handler.transport.abort()

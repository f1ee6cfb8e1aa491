"""Bounds the connections, and the time that each may take, whatever their clients do."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

MOST_CONNECTIONS = 256
IDLE_SECONDS = 10.0  # to send a request's headers, or the next request
BUSY_SECONDS = 30.0  # from its headers until the answer has been taken
_FULL = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n"


class Connections:
    """At the limit, the one that has been idle longest makes room, so health checks get through."""

    def __init__(self) -> None:
        self._deadlines: dict[web.RequestHandler, float] = {}
        self._busy: set[web.RequestHandler] = set()

    async def accept(self, listener: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
                if self._make_room():
                    _, handler = await loop.connect_accepted_socket(server, client)
                    self._deadlines.setdefault(handler, loop.time() + IDLE_SECONDS)
                    continue
                with client:
                    client.send(_FULL)
                await asyncio.sleep(0)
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

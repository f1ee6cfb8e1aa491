"""The HTTP server, on a thread of its own: metrics, health checks and queries."""

import asyncio
import gzip
import io
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

from aiohttp import web
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.registry import Collector

from worker.base.errors import TwostackError
from worker.kafka.run.answering import Desk
from worker.monitoring.metrics import Metrics
from worker.serving.addresses import is_wildcard, parse_address, spelled
from worker.serving.budget import Budget
from worker.serving.connections import Connections, send
from worker.serving.exposition import pieces
from worker.serving.queries import Queries
from worker.serving.refusals import Refused
from worker.serving.requests import MOST_BYTES
from worker.serving.resting import Rests
from worker.serving.siblings import AllProcesses, Siblings, packed

_log = logging.getLogger("twostack")
# aiohttp would log a bad request's lines, and they may hold the token.
_SILENT = logging.Logger("http", logging.CRITICAL + 1)

_SEND_BUFFER_BYTES = 256 << 10  # or the kernel keeps megabytes for each client that reads nothing
_MALFORMED = (
    "the request is not valid HTTP, or is too long. In a URL, percent-encode each key, such as"
    " caf%C3%A9, or else send the keys by POST"
)

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@contextmanager
def serve(metrics: Metrics, listen: str, desks: Mapping[str, Desk | None] = {}) -> Iterator[int]:
    """Answer on HOST:PORT, and give the port. Port 0 takes any free one."""
    with listen_on(listen) as listener, serve_on([listener], metrics, desks):
        yield announce(listener, listen)


def announce(listener: socket.socket, listen: str) -> int:
    """Logs the address, and gives its port."""
    port: int = listener.getsockname()[1]
    _log.info("metrics at http://%s/metrics", spelled(parse_address(listen, "--listen")[0], port))
    return port


def listen_on(listen: str) -> socket.socket:
    host, port = parse_address(listen, "--listen")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        has_both = is_wildcard(host) and family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        listener = socket.create_server(
            (host, port), family=family, backlog=1024, dualstack_ipv6=has_both
        )
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    except OSError as error:
        raise TwostackError(
            f"Can't listen on {listen}: {(error.strerror or '').partition(' (')[0]}. "
            "Choose another address with --listen HOST:PORT (port 0 takes any free one)."
        ) from None
    listener.setblocking(False)
    return listener


@contextmanager
def serve_on(
    listeners: Sequence[socket.socket],
    metrics: Metrics,
    desks: Mapping[str, Desk | None],
    siblings: Siblings | None = None,
) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    task = loop.create_task(_Server(metrics, desks, siblings).run(listeners))
    thread = threading.Thread(target=_run, args=(loop, task), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(2)


def _run(loop: asyncio.AbstractEventLoop, task: asyncio.Task[None]) -> None:
    # The runner lets every request end before it closes the loop.
    with asyncio.Runner(loop_factory=lambda: loop), suppress(asyncio.CancelledError):
        loop.run_until_complete(task)


class _Protocol(web.RequestHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """For what aiohttp answers itself. Its own text would repeat the request."""
        super().handle_error(request, status, exc, message)
        reason = _MALFORMED if status == 400 else "the request failed. See the worker's log"
        response = Refused(status, reason).response()
        response.force_close()
        return response


class _Server:
    def __init__(
        self, metrics: Metrics, desks: Mapping[str, Desk | None], siblings: Siblings | None
    ) -> None:
        self._siblings, self._relays = siblings, Budget()
        self._metrics, self._desks, self._connections = metrics, desks, Connections()
        self._scrapes, self._rendering = Budget(), asyncio.Lock()

    async def run(self, listeners: Sequence[socket.socket]) -> None:
        self._rests = Rests()
        queries = Queries(self._desks, self._metrics, self._rests)
        app = web.Application(middlewares=[self._bounded], client_max_size=MOST_BYTES)
        app.router.add_get("/metrics", self._scrape)
        own = self._siblings.path if self._siblings else ""
        app.router.add_get(f"{own}/healthz", self._health)
        app.router.add_get(f"{own}/readyz", self._readiness)
        queries.add_routes(app.router, own)
        if self._siblings:
            self._add_shared_routes(app.router, self._siblings)
        app.router.add_get("/{other:.*}", self._unknown)
        runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        assert runner.server
        protocol = partial(
            _Protocol,
            runner.server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            logger=_SILENT,
            auto_decompress=False,
            max_line_size=65_536,
        )
        try:
            accepting = (self._connections.accept(each, protocol) for each in listeners)
            await asyncio.gather(*accepting, self._connections.sweep())
        finally:
            for listener in listeners:
                listener.close()
            await runner.cleanup()
            await queries.close()
            if self._siblings:
                await self._siblings.close()

    def _add_shared_routes(self, router: web.UrlDispatcher, siblings: Siblings) -> None:
        async def check_all(request: web.Request) -> web.Response:
            answers = enumerate(await siblings.ask_all(request.path), 1)
            faults = [
                b"process %d: %b" % (n, body) for n, (status, body) in answers if status != 200
            ]
            return web.Response(
                status=503 if faults else 200, text=b"".join(faults).decode() or "ok\n"
            )

        async def own_samples(request: web.Request) -> web.StreamResponse:
            return await self._send_rendered(request, {}, partial(packed, self._metrics.registry))

        async def relay(request: web.Request) -> web.StreamResponse:
            with self._relays.booking() as booking:
                return await siblings.relay(request, booking)

        router.add_get("/healthz", check_all)
        router.add_get("/readyz", check_all)
        router.add_get(f"{siblings.path}/samples", own_samples)
        others = "|".join(str(each) for each in siblings.numbers if each != siblings.number)
        router.add_post(f"/{{process:{others}}}/v1/pipelines/{{name}}/owned", relay)

    @web.middleware
    async def _bounded(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        with self._connections.serving(request.protocol):
            self._rests.take()
            try:
                response = await handler(request)
            except Refused as refusal:
                response = refusal.response()
            except (web.HTTPException, ConnectionError):
                raise
            except Exception:
                _log.exception("an HTTP request failed")
                raise
            await response.prepare(request)
            await response.write_eof()
            return response

    async def _scrape(self, request: web.Request) -> web.StreamResponse:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        zipped = gzip_accepted(request.headers.get("Accept-Encoding", ""))
        source: Collector = self._metrics.registry
        if self._siblings:
            source = AllProcesses(await self._siblings.ask_all("/samples"))

        def render() -> bytes:
            # The body is finished before any is sent, so that half a scrape can't pass for a whole.
            body = io.BytesIO()
            with gzip.open(body, "wb", compresslevel=6) if zipped else nullcontext(body) as stream:
                stream.writelines(pieces(source, encode))
            return body.getvalue()

        headers = {"Content-Type": content_type} | ({"Content-Encoding": "gzip"} if zipped else {})
        return await self._send_rendered(request, headers, render)

    async def _send_rendered(
        self, request: web.Request, headers: Mapping[str, str], render: Callable[[], bytes]
    ) -> web.StreamResponse:
        with self._scrapes.booking() as booking:
            await self._rendering.acquire()
            # A client that leaves does not stop the thread, which so keeps the lock.
            rendering = asyncio.ensure_future(asyncio.to_thread(render))
            rendering.add_done_callback(lambda _: self._rendering.release())
            body = await asyncio.shield(rendering)
            booking.add(len(body))
            return await send(request, headers, [body])

    async def _health(self, _: web.Request) -> web.Response:
        return _verdict("stalled", self._metrics.stalled())

    async def _readiness(self, _: web.Request) -> web.Response:
        return _verdict("not ready", self._metrics.unready())

    async def _unknown(self, _: web.Request) -> web.Response:
        return web.Response(status=404, text="try /metrics, /healthz or /readyz\n")


def _verdict(problem: str, pipelines: list[str]) -> web.Response:
    if pipelines:
        return web.Response(status=503, text=f"{problem}: {', '.join(pipelines)}\n")
    return web.Response(text="ok\n")

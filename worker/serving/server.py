"""The HTTP endpoints: /metrics, /healthz and /readyz."""

import gzip
import io
import logging
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client.exposition import choose_encoder, gzip_accepted

from worker.errors import ConfigError, TwostackError
from worker.monitoring.metrics import Metrics
from worker.serving.exposition import pieces
from worker.values import shown

DEFAULT_LISTEN = "127.0.0.1:9464"

_log = logging.getLogger("twostack")


@contextmanager
def serve(metrics: Metrics, listen: str) -> Iterator[int]:
    """Answer on HOST:PORT from a thread, and give the port. Port 0 takes any free one."""
    host, port = _parse(listen)
    try:
        server = _Server(host, port, metrics)
    except OSError as error:
        raise TwostackError(
            f"Can't listen on {listen}: {error.strerror}. "
            "Choose another address with --listen HOST:PORT (port 0 takes any free one)."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        port = server.socket.getsockname()[1]
        _log.info("metrics at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
        try:
            yield port
        finally:
            server.shutdown()


def _parse(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536):
        raise ConfigError(f"--listen: {shown(listen)} is not HOST:PORT, like {DEFAULT_LISTEN}.")
    return host.strip("[]") or "0.0.0.0", int(port)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, metrics: Metrics) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.metrics = metrics
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A scraper that hangs up is not worth the default traceback on stderr.
        _log.debug("an HTTP request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._scrape()
        elif path == "/healthz":
            self._verdict("stalled", self.server.metrics.stalled())
        elif path == "/readyz":
            self._verdict("not ready", self.server.metrics.unready())
        else:
            self._answer(HTTPStatus.NOT_FOUND, "try /metrics, /healthz or /readyz")

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""

    def _scrape(self) -> None:
        encode, content_type = choose_encoder(self.headers.get("Accept", ""))
        zipped = gzip_accepted(self.headers.get("Accept-Encoding", ""))
        # The body is finished before any is sent, so that half a scrape can't pass for a whole.
        body = io.BytesIO()
        with gzip.open(body, "wb", compresslevel=6) if zipped else nullcontext(body) as stream:
            stream.writelines(pieces(self.server.metrics.registry, encode))
        self._send(HTTPStatus.OK, content_type, body.getvalue(), zipped)

    def _verdict(self, problem: str, pipelines: list[str]) -> None:
        if pipelines:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}: {', '.join(pipelines)}")
        else:
            self._answer(HTTPStatus.OK, "ok")

    def _answer(self, status: HTTPStatus, text: str) -> None:
        self._send(status, "text/plain; charset=utf-8", f"{text}\n".encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes, zipped: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if zipped:
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

"""Why a request gets no rows. Every reason is sent as JSON."""

import msgspec
from aiohttp import web

JSON_HEADERS = {
    "Content-Type": "application/json",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class Refused(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.reason, self._headers = status, reason, headers or {}

    def response(self) -> web.Response:
        body = msgspec.json.encode({"error": self.reason})
        return web.Response(body=body, status=self.status, headers=JSON_HEADERS | self._headers)


def busy(reason: str) -> Refused:
    """For now."""
    return Refused(503, reason, {"Retry-After": "1"})

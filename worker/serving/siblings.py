"""The processes of one command share its address, so each must be able to speak for all.

A path that starts with a process's number, like /2/readyz, is for that process alone.
"""

import asyncio
from collections.abc import Iterator, Sequence

import aiohttp
import msgspec
from aiohttp import web
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from worker.monitoring import catalog
from worker.serving.budget import Booking
from worker.serving.connections import send, session_to_workers
from worker.serving.refusals import JSON_HEADERS, Refused, busy
from worker.serving.requests import read_body

_PATIENCE_SECONDS = 5.0
_NO_ANSWER = b"no answer\n"


class Siblings:
    """`ports` are on loopback, one for each process. This process's `number` counts from 1."""

    def __init__(self, number: int, ports: Sequence[int]) -> None:
        self.number, self.numbers, self._ports = number, range(1, len(ports) + 1), ports
        self.path = f"/{number}"
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def ask_all(self, path: str) -> list[tuple[int, bytes]]:
        """Each one's status and body, in order."""
        return await asyncio.gather(*(self._ask(each, f"/{each}{path}") for each in self.numbers))

    async def relay(self, request: web.Request, booking: Booking) -> web.StreamResponse:
        """For a forwarded query that names another process."""
        headers = {"Authorization": request.headers.get("Authorization", "")}
        try:
            body = await read_body(request, booking)
        except ValueError as error:
            raise Refused(400, str(error)) from None
        number = int(request.match_info["process"])
        status, answer = await self._ask(number, request.rel_url.raw_path, body, headers)
        if answer is _NO_ANSWER:
            raise busy(f"process {number} does not answer")
        booking.add(len(answer))
        if status != 200:
            return web.Response(status=status, body=answer, headers=JSON_HEADERS)
        return await send(request, {}, [answer])

    async def _ask(
        self,
        number: int,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> tuple[int, bytes]:
        self._session = self._session or session_to_workers(_PATIENCE_SECONDS, most_connections=0)
        method = "GET" if body is None else "POST"
        url = f"http://127.0.0.1:{self._ports[number - 1]}{path}"
        try:
            async with self._session.request(method, url, data=body, headers=headers) as answer:
                return answer.status, await answer.read()
        except (aiohttp.ClientError, TimeoutError):
            return 503, _NO_ANSWER


def packed(source: Collector) -> bytes:
    """One process's metrics, for `AllProcesses`."""
    return msgspec.msgpack.encode(
        [
            (each.name, each.documentation, each.type, [sample[:3] for sample in each.samples])
            for each in source.collect()
        ]
    )


class AllProcesses(Collector):
    """Each series gets the label `process`, but for readiness, which is that of the least ready."""

    def __init__(self, answers: list[tuple[int, bytes]]) -> None:
        for number, (status, _) in enumerate(answers, 1):
            if status != 200:
                raise busy(f"process {number} does not answer")
        self._bodies = [body for _, body in answers]

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for number, body in enumerate(self._bodies, 1):
            for name, summary, kind, samples in msgspec.msgpack.decode(body):
                families.setdefault(name, Metric(name, summary, kind)).samples += (
                    Sample(series, labels | {"process": str(number)}, value)
                    for series, labels, value in samples
                )
        if ready := families.get(catalog.READY.name):
            counts: dict[str, float] = {}
            for sample in ready.samples:
                name = sample.labels["pipeline"]
                counts[name] = counts.get(name, 0) + sample.value
            ready.samples = [
                Sample(ready.name, {"pipeline": name}, float(count == len(self._bodies)))
                for name, count in counts.items()
            ]
        return iter(families.values())

"""aiokafka's connections, on an event loop that runs only while the pipeline's thread waits.

In between, the kernel receives. So no other thread competes for the interpreter.
"""

import asyncio
import logging
import time
from typing import Any

from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.errors import KafkaConnectionError

from worker.kafka.client.batched.options import Address
from worker.kafka.client.batched.unusual import Unusual

# Its debug lines hold passwords, and its errors come here as exceptions.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class Channels:
    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda loop, context: None)  # of requests left behind
        self.open: set[Channel] = set()

    def wait(self, seconds: float) -> None:
        """Sends and receives until an answer has come, for at most that long."""
        if any(channel.is_answered for channel in self.open):
            seconds = 0
        if pending := [x.request for x in self.open if x.request and not x.request.done()]:
            first = asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            self.loop.run_until_complete(first)
        elif seconds > 0:
            time.sleep(seconds)

    def close(self) -> None:
        for channel in list(self.open):
            channel.close()
        # Twice, since a cancelled request closes its connection only when it next runs.
        for _ in range(2):
            self.loop.run_until_complete(asyncio.sleep(0.001))
        self.loop.close()


class Channel:
    """To one broker, with one request at a time."""

    def __init__(self, channels: Channels, address: Address, timeout_ms: int) -> None:
        self.address = address
        self.request: asyncio.Task[Any] | None = None
        self._channels, self._timeout_ms = channels, timeout_ms
        self._connection: AIOKafkaConnection | None = None
        channels.open.add(self)

    @property
    def is_answered(self) -> bool:
        return self.request is not None and self.request.done()

    def send(self, request: Any) -> None:
        self.request = self._channels.loop.create_task(self._exchange(request))

    def answer(self) -> Any:
        """Once it is answered. Raises Unusual, after which the channel is to be closed."""
        request, self.request = self.request, None
        assert request
        if error := request.exception():
            raise Unusual("{}:{}: {!r}".format(*self.address, error))
        return request.result()

    def close(self) -> None:
        self._channels.open.discard(self)
        if self.request:
            self.request.cancel()
        if self._connection:
            self._connection.close()

    async def _exchange(self, request: Any) -> Any:
        if self._connection:
            try:
                return await self._connection.send(request)
            except KafkaConnectionError:
                pass  # a broker closes one whose login has expired
        self._connection = await create_conn(
            *self.address, request_timeout_ms=self._timeout_ms, **self._channels.arguments
        )
        return await self._connection.send(request)

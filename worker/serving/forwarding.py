"""Finds each key's answer: here, or at the worker that the group says has it."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import aiohttp
import msgspec

from worker.base.errors import UserCodeError
from worker.base.privacy import revealed
from worker.engine.intake.asked_keys import AskedKey
from worker.engine.messages import Place
from worker.kafka.admin.group_members import Member
from worker.kafka.run.answering import Answer, Answers, Desk
from worker.serving.budget import Booking
from worker.serving.connections import session_to_workers
from worker.serving.refusals import Refused, busy
from worker.serving.resting import Rests
from worker.state.log.sources import listed

PATIENCE_SECONDS = 2.0  # with the pipeline's loop, and with another worker
SEARCH_SECONDS = 10.0  # for all of a request's turns
MOST_ANSWER_BYTES = 32 << 20
KEYS_A_TURN = 200
_NOTHING = Answers([], [])
_TOO_BUSY = "this worker is too busy, or a key takes too long to add up"
_Result = TypeVar("_Result")


def check_size(size: int) -> None:
    if size > MOST_ANSWER_BYTES:
        raise _too_long()


def size_of(answer: Answer | None) -> int:
    return sum(map(len, answer[2])) if answer else 0


def _too_long() -> Refused:
    return Refused(413, f"the answer is longer than {MOST_ANSWER_BYTES >> 20} MiB. Name fewer keys")


class Finder:
    def __init__(self, rests: Rests) -> None:
        self._rests = rests
        self._session: aiohttp.ClientSession | None = None
        self._turns: dict[Desk, asyncio.Lock] = {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def here(self, desk: Desk, keys: list[AskedKey], booking: Booking) -> Answers:
        """A request that is cancelled takes no further turn."""
        places: set[Place] | None = None
        found: list[Answer | None] = []
        size = 0
        try:
            async with asyncio.timeout(SEARCH_SECONDS):
                while len(found) < len(keys):
                    some = keys[len(found) :][:KEYS_A_TURN]
                    answers = await self.take_turn(desk, partial(desk.answer, some))
                    if answers.each:
                        places = set(answers.places if places is None else places)
                        places.intersection_update(answers.places)
                        found += answers.each
                        more = sum(map(size_of, answers.each))
                        check_size(size := size + more)
                        booking.add(more)
                    if len(found) < len(keys):
                        await asyncio.sleep(0)
        except TimeoutError:
            raise busy(_TOO_BUSY) from None
        return Answers(list(places or ()), found)

    async def anywhere(
        self, desk: Desk, keys: list[AskedKey], booking: Booking
    ) -> tuple[list[Answer], bool]:
        """Each key's answer, and whether another worker was asked."""
        if not (everywhere := desk.places()):
            raise busy("this worker is starting")
        search = _Search(desk, keys, everywhere)
        search.hear(range(len(keys)), await self.here(desk, keys, booking))
        asks = {
            asyncio.create_task(self._ask(desk, peer, [keys[x] for x in indexes], booking)): indexes
            for peer in (desk.roster.peers(desk.member) if search.open else ())
            if (indexes := search.open_at(peer.places or peer.guessed))
        }
        is_forwarded = bool(asks)
        try:
            while asks and search.open:
                done, _ = await asyncio.wait(asks, return_when=asyncio.FIRST_COMPLETED)
                for ask in done:
                    self._rests.take()
                    booking.add(search.hear(asks.pop(ask), ask.result()))
        finally:
            for ask in asks:
                ask.cancel()
            if asks:  # so that none outlives the booking
                await asyncio.gather(*asks, return_exceptions=True)
        return search.answers(), is_forwarded

    async def take_turn(self, desk: Desk, attempt: Callable[[], _Result | None]) -> _Result:
        """One question at a time waits for the loop, briefly, so that other routes stay quick."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._turn_at(desk):
                self._rests.take()
                while (result := attempt()) is None:
                    await asyncio.sleep(0)
                return result
        except TimeoutError:
            raise busy(_TOO_BUSY) from None
        except UserCodeError as error:
            raise Refused(500, revealed(str(error))) from None

    def _turn_at(self, desk: Desk) -> asyncio.Lock:
        return self._turns.get(desk) or self._turns.setdefault(desk, asyncio.Lock())

    async def _ask(
        self, desk: Desk, peer: Member, keys: list[AskedKey], booking: Booking
    ) -> Answers:
        self._session = self._session or session_to_workers(PATIENCE_SECONDS)
        headers = desk.pipeline.serve.headers if desk.pipeline.serve else {}
        url = f"http://{peer.address}/v1/pipelines/{desk.pipeline.name}/owned"
        self._rests.take()
        if keys[0].is_raw:
            body = msgspec.json.encode({"questions": [(x.text, x.other, x.before) for x in keys]})
        else:
            body = msgspec.json.encode({"keys": [key.text for key in keys]})
        try:
            with booking.briefly(len(body)):
                asking = self._session.post(url, data=body, headers=headers, allow_redirects=False)
                async with asking as response:
                    size = response.content_length
                    if response.status == 413:
                        raise _too_long()
                    if response.status == 500:
                        raise Refused(500, f"the worker at {peer.address} failed. Ask it for why")
                    if response.status != 200 or size is None or size > 2 * MOST_ANSWER_BYTES:
                        return _NOTHING
                    with booking.briefly(2 * size):  # as it came, and decoded
                        answers = msgspec.msgpack.decode(await response.read(), type=Answers)
        except (aiohttp.ClientError, TimeoutError, ValueError, msgspec.DecodeError):
            return _NOTHING
        return answers if len(answers.each) == len(keys) else _NOTHING


class _Search:
    """A key is settled by a worker that has it, or once all that might have it have said no."""

    def __init__(self, desk: Desk, keys: list[AskedKey], everywhere: set[Place]) -> None:
        self.open = set(range(len(keys)))
        self._desk, self._keys, self._unheard = desk, keys, everywhere
        self._regroups = desk.pipeline.regroups
        self._best: list[Answer | None] = [None] * len(keys)

    def open_at(self, places: frozenset[Place]) -> list[int]:
        if not self._regroups:
            return [] if places.isdisjoint(self._unheard) else sorted(self.open)
        return [x for x in sorted(self.open) if self._desk.home_of(self._keys[x]) in places]

    def hear(self, indexes: Iterable[int], answers: Answers) -> int:
        """Gives how many more bytes it now keeps."""
        more = 0
        for index, answer in zip(indexes, answers.each, strict=False):
            if answer and index in self.open:
                best = self._best[index]
                if best is None or answer[:2] > best[:2]:
                    self._best[index], more = answer, more + size_of(answer) - size_of(best)
                if answer[0] or self._regroups:
                    self.open.remove(index)
        self._unheard.difference_update(answers.places)
        if not (self._unheard or self._regroups):
            self.open.clear()
        return more

    def answers(self) -> list[Answer]:
        if self.open:
            homes = (self._desk.home_of(self._keys[index]) for index in self.open)
            places = set(filter(None, homes)) or self._unheard
            raise busy(
                f"no worker can answer for {listed(places)} now. Their owner is restoring,"
                " catching up or too busy, can't be reached, or is unsure that it still is the"
                " owner"
            )
        return [answer for answer in self._best if answer]

"""Finds each key's answer: here, or at the worker that the group says has it."""

import asyncio
from collections.abc import Iterable

import aiohttp
import msgspec

from worker.engine.asked_keys import AskedKey
from worker.engine.messages import Place
from worker.kafka.admin.group_members import Member
from worker.kafka.run.answering import Answer, Answers, Desk
from worker.serving.connections import IDLE_SECONDS
from worker.state.sources import listed

PATIENCE_SECONDS = 2.0  # with the pipeline's loop, and with another worker
_KEYS_A_TURN = 200  # the loop waits for at most this many
_NOTHING = Answers([], [])


class Unanswerable(Exception):
    """For now."""


class Finder:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._turns: dict[Desk, asyncio.Lock] = {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def here(self, desk: Desk, keys: list[AskedKey]) -> Answers:
        places, found = [], []
        for first in range(0, len(keys), _KEYS_A_TURN):
            if first:
                await asyncio.sleep(0)
            answers = await self._take_turn(desk, keys[first : first + _KEYS_A_TURN])
            places.append(set(answers.places))
            found += answers.each
        return Answers(list(set.intersection(*places)) if places else [], found)

    async def anywhere(self, desk: Desk, keys: list[AskedKey]) -> tuple[list[bytes], bool]:
        """The rows, and whether another worker was asked."""
        if not (everywhere := desk.places()):
            raise Unanswerable("this worker is starting")
        search = _Search(desk, keys, everywhere)
        search.hear(range(len(keys)), await self.here(desk, keys))
        asks = {
            asyncio.create_task(self._ask(desk, peer, [keys[index] for index in indexes])): indexes
            for peer in (desk.roster.peers(desk.member) if search.open else ())
            if (indexes := search.open_at(peer.places or peer.guessed))
        }
        pending = set(asks)
        try:
            while pending and search.open:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for ask in done:
                    search.hear(asks[ask], ask.result())
        finally:
            for ask in pending:
                ask.cancel()
        return search.rows(), bool(asks)

    async def _take_turn(self, desk: Desk, keys: list[AskedKey]) -> Answers:
        """One question at a time waits for the lock, briefly, so that other routes stay quick."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._turn_at(desk):
                while not desk.lock.acquire(timeout=0.02):
                    await asyncio.sleep(0)
                try:
                    return desk.answer(keys)
                finally:
                    desk.lock.release()
        except TimeoutError:
            raise Unanswerable("this worker is too busy") from None

    def _turn_at(self, desk: Desk) -> asyncio.Lock:
        return self._turns.get(desk) or self._turns.setdefault(desk, asyncio.Lock())

    async def _ask(self, desk: Desk, peer: Member, keys: list[AskedKey]) -> Answers:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit_per_host=32, keepalive_timeout=IDLE_SECONDS / 2),
            timeout=aiohttp.ClientTimeout(total=PATIENCE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        headers = desk.pipeline.serve.headers if desk.pipeline.serve else {}
        url = f"http://{peer.address}/v1/pipelines/{desk.pipeline.name}/owned"
        body = msgspec.json.encode({"keys": [key.text for key in keys]})
        try:
            asking = self._session.post(url, data=body, headers=headers, allow_redirects=False)
            async with asking as response:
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

    def hear(self, indexes: Iterable[int], answers: Answers) -> None:
        for index, answer in zip(indexes, answers.each, strict=False):
            if answer and index in self.open:
                best = self._best[index]
                self._best[index] = answer if best is None or answer[:2] > best[:2] else best
                if answer[0] or self._regroups:
                    self.open.remove(index)
        self._unheard.difference_update(answers.places)
        if not (self._unheard or self._regroups):
            self.open.clear()

    def rows(self) -> list[bytes]:
        if self.open:
            homes = (self._desk.home_of(self._keys[index]) for index in self.open)
            places = set(filter(None, homes)) or self._unheard
            raise Unanswerable(
                f"no worker can answer for {listed(places)} now. Their owner is restoring, can't be"
                " reached, or is unsure that it still is the owner"
            )
        return [row for answer in self._best if answer for row in answer[2]]

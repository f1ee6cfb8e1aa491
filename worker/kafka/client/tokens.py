"""One token at a time for all of a pipeline's clients, renewed halfway through its life."""

import math
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from numbers import Real

from worker.base.errors import TwostackError
from worker.kafka.client.errors import ClientErrors

_CALL_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 10.0
# Every second, a client looks whether 80% of its loan has passed. This brings it back each time.
_SHORTEST_LOAN_SECONDS = 1.2
_EPOCH_SECONDS = (1e9, 1e11)  # the years 2001 to 5138
_MAX_REASON = 300
_CONTRACT = "It must return (token, expiry): text, and seconds since the epoch."


class Tokens:
    """The clients set the pace: each calls `lend` from a thread of its own, polled or not.

    `lend` never waits or fails, because a client can't be closed during that call, and can't be
    created unless it succeeds. So `fetch` runs on another thread, and while it fails the clients
    get the last token, even once the brokers refuse that.
    """

    def __init__(
        self,
        name: str,
        fetch: Callable[[], object],
        errors: ClientErrors,
        clock: Callable[[], float] = time.time,
        patience: float = _CALL_SECONDS,
    ) -> None:
        """Waits for the first token, and raises TwostackError if none comes."""
        self._name = name
        self._fetch = fetch
        self._errors = errors
        self._clock = clock
        self._patience = patience
        self._lock = threading.Lock()
        self._failures = 0
        self._call: Future[tuple[str, float]] | None = None
        self._call_at = clock()  # when the call under way began, or else when the next one may
        self._take(self._start(), patience)

    def lend(self, _config: str | None = None) -> tuple[str, float]:
        """The token, and an expiry that brings the client back when there may be a newer one."""
        with self._lock:
            now = self._clock()
            if self._call and (self._call.done() or now >= self._call_at + self._patience):
                self._settle(self._call, now)
            if not self._call and now >= max(self._renew_at, self._call_at):
                self._call, self._call_at = self._start(), now
            return self._token, max(self._renew_at, self._clock() + _SHORTEST_LOAN_SECONDS)

    def _settle(self, call: Future[tuple[str, float]], now: float) -> None:
        self._call = None
        try:
            self._take(call, 0)
        except TwostackError as error:
            self._call_at = now + min(2**self._failures, _LONGEST_RETRY_SECONDS)
            self._failures += 1
            left = self._expiry - now
            state = f"expires in {left:.0f}s" if left > 0 else "has expired, so rows may stop"
            self._errors.logger.warning("oauth: %s The last token %s. Retrying.", error, state)
            return
        if self._failures:
            self._errors.logger.info("oauth: %s gave a token again", self._name)
        self._failures = 0

    def _take(self, call: Future[tuple[str, float]], seconds: float) -> None:
        try:
            self._token, self._expiry = call.result(seconds)
        except TimeoutError:
            raise TwostackError(f"{self._name} gave no token in {self._patience:g}s.") from None
        self._errors.hide(self._token)
        # At least a second on, for a function that gives the same token until that expires.
        self._renew_at = self._call_at + max(1, (self._expiry - self._call_at) / 2)

    def _start(self) -> Future[tuple[str, float]]:
        """On a thread that can be left behind: the function may never return."""
        call: Future[tuple[str, float]] = Future()

        def attempt() -> None:
            try:
                call.set_result(_checked(self._fetch(), self._clock()))
            except BaseException as error:  # sys.exit too
                call.set_exception(TwostackError(f"{self._name} {self._reason(error)}"))

        threading.Thread(target=attempt, name="oauth", daemon=True).start()
        return call

    def _reason(self, error: BaseException) -> str:
        if isinstance(error, TwostackError):
            return str(error)
        said = " ".join(self._errors.scrub(error).split())[:_MAX_REASON]
        return f"raised {type(error).__name__}: {said}".rstrip(".: ") + "."


def _checked(answer: object, now: float) -> tuple[str, float]:
    """Its messages name only types, since any part of a wrong answer may be the token."""
    if not isinstance(answer, tuple | list):
        raise TwostackError(f"returned {type(answer).__name__}. {_CONTRACT}")
    match answer:
        case (str() as token, Real() as number) if math.isfinite(number):
            # A file's last line break is no part of the token.
            token, expiry = token.strip(), float(number)
        case _:
            types = ", ".join(type(part).__name__ for part in answer[:5])
            raise TwostackError(f"returned ({types}). {_CONTRACT}")
    if not re.fullmatch("[!-~]+", token):
        raise TwostackError(
            "returned a token that is empty, or holds a space or more than ASCII. "
            'Return the token alone, with no "Bearer".'
        )
    if expiry >= _EPOCH_SECONDS[1]:
        raise TwostackError("returned an expiry in milliseconds or less. Return it in seconds.")
    if expiry < _EPOCH_SECONDS[0]:
        raise TwostackError("returned a lifetime, not an expiry. Add time.time() to it.")
    if expiry <= now:
        raise TwostackError(
            f"returned a token that expired {now - expiry:,.0f}s ago. "
            "Check its expiry, and this machine's clock."
        )
    return token, expiry

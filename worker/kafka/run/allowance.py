"""How much a pipeline may do before its next commit, so that it stays within the memory limit."""

from worker.memory.limit import Memory, release_freed

# A commit copies the work that it stores, up to twice, before it frees any.
_SHARE_OF_ROOM = 3
# Work that fills memory which keys have left shows as no growth, so its input is counted too.
_INPUT_SHARE = 2
# A byte of a shuffle record takes about ten in memory, once it is unpacked and stored.
_EXPANSION = 16
_LEAST_STEP_BYTES = 64 << 10
_MEASURE_MS = 2


class Allowance:
    """Transactions shrink with the room that is left, and with none, no more work is done."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._measured_at = 0
        self.renew()

    def renew(self) -> None:
        """After a commit."""
        memory = self._memory
        if (used := memory.used()) > memory.ceiling:
            release_freed()
            used = memory.used()
        growth = (memory.ceiling - used) // _SHARE_OF_ROOM
        self._most = used + growth
        self.step_bytes = max(_LEAST_STEP_BYTES, growth // _EXPANSION)  # of input
        self._input_left = max(_LEAST_STEP_BYTES, growth // _INPUT_SHARE)
        self.is_spent = used > memory.ceiling

    def measure(self, now: int, fed: int = 0) -> None:
        """After a step of work, which took so many bytes of input."""
        self._input_left -= fed
        if self._input_left <= 0:
            self.is_spent = True
        elif not 0 <= now - self._measured_at < _MEASURE_MS:
            self._measured_at = now
            self.is_spent = self._memory.used() > self._most

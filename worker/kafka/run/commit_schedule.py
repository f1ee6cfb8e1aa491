"""When the next commit is due."""

# Under a backlog, the work between two commits lasts this many times as long as a commit.
_WORK_PER_COMMIT = 4
_LONGEST_DELAY_MS = 2_000


class CommitSchedule:
    """Commits begin `every` ms apart, unless that would leave a backlog no time to be worked off.

    Slow brokers or large checkpoints would otherwise hold the worker to one batch a commit.
    """

    def __init__(self, every: int) -> None:
        self._every = every
        self._began = self._ended = 0

    def committed(self, began: int, ended: int) -> None:
        self._began, self._ended = began, ended

    def left(self, now: int, backlog: bool) -> int:
        """Milliseconds until a commit is due; 0 if it is, or if the clock was set back."""
        due = self._began + self._every
        if backlog:
            delay = min(_WORK_PER_COMMIT * (self._ended - self._began), _LONGEST_DELAY_MS)
            due = max(due, self._ended + delay)
        return max(0, due - now) if now >= self._began else 0

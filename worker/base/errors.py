"""Expected failures. The command line shows each as one message, with no traceback."""


class TwostackError(Exception):
    """A failure while running. The message says what happened and what to do."""

    exit_status = 1


class ConfigError(TwostackError):
    """Bad usage or configuration."""

    exit_status = 2


class UserCodeError(TwostackError):
    """A user's aggregate, or `enrich`, has failed."""


class StateError(TwostackError):
    """Stored or shuffled state is damaged, too new, or belongs to another pipeline definition."""


class NewerFormat(StateError):
    """The state is sound, and this worker is too old for it."""


class DiskError(TwostackError):
    """The file for state beyond memory can't be written or read. Kafka's copy is sound."""


class Unavailable(TwostackError):
    """Something that decoding needs is down or unusable. The record is fine: try it again later."""

    def locate(self, topic: str, partition: int, offset: int) -> None:
        """Makes the message name the record that waits."""
        self.args = (f"{topic} partition {partition} is held at offset {offset}: {self}",)


class Pending(Unavailable):
    """The answer that decoding needs is on its way, and waiting is all that it takes."""


class Rejected(Exception):
    """A record can't be used, and becomes a dead letter."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail

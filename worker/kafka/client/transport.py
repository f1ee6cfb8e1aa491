"""The one way that the loop's records come in and its transactions go out.

Calls that confluent-kafka also has keep its names, arguments and errors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from confluent_kafka import KafkaError, TopicPartition

from worker.engine.messages import Place
from worker.engine.records import Records
from worker.engine.rows.run import Rows

Settings = dict[str, Any]
RecordHeaders = list[tuple[str, str | bytes | None]]
ANY_PARTITION = -1
# The errors that say where a partition's position lies: at the log's end, or outside the log.
OF_THE_POSITION = (
    KafkaError._PARTITION_EOF,
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError.OFFSET_OUT_OF_RANGE,
)


class Run(NamedTuple):
    """Records of one partition that came one after another; or else one error, and no record."""

    place: Place  # an error of the whole client has no topic
    records: Records
    size: int  # of their values
    offset: int  # of the last of them, or of the error
    epoch: int | None  # of the leader that wrote that record, or what lies before an end
    error: KafkaError | None


class Unsupported(Exception):
    """A reader can't be used with those settings, for this reason."""


class RecordReader(Protocol):
    def read(self, count: int, seconds: float) -> list[Run]:
        """Waits that long for `count` records. Whole batches may bring a few times as many."""

    def start(self, place: Place, offset: int, epoch: int | None) -> None:
        """It is an error if the log has been truncated since `epoch`, to before that offset."""

    def stop(self, place: Place) -> None: ...
    def close(self) -> None: ...


class RecordWriter(Protocol):
    """A record that is refused at once raises. One that fails later fails its transaction."""

    def write_rows(self, topic: str, rows: Rows, start: int, partitions: int) -> int:
        """Queues rows until the queue is full. Gives how many have gone, as the next `start`.

        A row goes where Java's hash puts its key, among the topic's `partitions`.
        """

    def write(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = ANY_PARTITION,
        headers: RecordHeaders | None = None,
        marks_end: bool = False,
    ) -> bool:
        """False if the queue is full."""

    def take_ends(self) -> dict[int, int]:
        """By partition, the offset after the last record with `marks_end` that has arrived."""

    def discard(self) -> None:
        """Drops what is not sent yet. No call may follow, but one may be under way."""

    def init_transactions(self, timeout: float) -> None: ...
    def begin_transaction(self) -> None: ...
    def send_offsets_to_transaction(
        self, positions: list[TopicPartition], group_metadata: Any, timeout: float
    ) -> None: ...
    def commit_transaction(self, timeout: float) -> None: ...
    def abort_transaction(self, timeout: float) -> None: ...
    def poll(self, timeout: float) -> int: ...
    def __len__(self) -> int: ...


class Transport(NamedTuple):
    description: str
    reader: Callable[[Settings], RecordReader]
    writer: Callable[[Settings], RecordWriter]

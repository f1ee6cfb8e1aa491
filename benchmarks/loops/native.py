"""The floor: the worker's batch reader, scanner and writer, with no Python for each record."""

import sys

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from benchmarks.loops.idle import IdleLoop
from benchmarks.process import ROOT
from benchmarks.streams import PARTITIONS
from worker.engine.rows.run import Rows
from worker.events.json.decoder import JsonDecoder
from worker.kafka.client.batches import Portion
from worker.words.array import Words

COMPILED = ROOT / "build" / "floor"


class NativeLoop(IdleLoop):
    def __init__(self) -> None:
        super().__init__()
        sys.path.append(str(COMPILED))
        from scan_all import scan_all  # type: ignore[import-not-found]

        self._scan_all = scan_all
        self._reader, self.producer = self.clients.record_reader(), self.clients.record_writer()
        self._scanner = JsonDecoder(self.fields).scanner(Words(len(self.fields), True))
        self._rows: dict[int, Rows] = {}  # by their count
        self._portion = Portion()
        self._assigned: list[TopicPartition] = []

    def start_at(self, starts: list[TopicPartition]) -> None:
        for at in self._assigned:
            self._reader.stop((at.topic, at.partition))
        for at in starts:
            self._reader.start((at.topic, at.partition), at.offset, None)
        self._assigned = starts

    def read(self, seconds: float) -> int:
        count = 0
        for run in self._reader.read(self._portion.count, seconds):
            if run.records:
                self._scan_all(self._scanner, run.records)
                self._portion.saw(run.size // len(run.records))
                count += len(run.records)
            elif run.error and run.error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(run.error)
        return count

    def write(self, count: int) -> None:
        if count not in self._rows:
            self._rows[count] = Rows((key, self.row) for key in self.keys[:count])
        rows, done = self._rows[count], 0
        while (
            done := self.producer.write_rows(self.pipeline.sink.topic, rows, done, PARTITIONS)
        ) < count:
            self.producer.poll(0.005)


if __name__ == "__main__":
    NativeLoop().run()

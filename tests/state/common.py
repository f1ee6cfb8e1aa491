import json

from worker.engine.entry import Shuffler
from worker.engine.records import Record

NOW = 1_800_000_000_000


class Log(dict):
    """A compacted state partition."""

    written = 0

    def commit(self, task):
        checkpoint = task.checkpoint()
        for key, value in checkpoint.records:
            if value is None:
                del self[key]
            else:
                assert len(value) <= 512 * 1024
                self[key] = value
                self.written += len(value)
        return checkpoint

    def size(self):
        return sum(map(len, self.values()))


def records(values, first):
    return [
        Record(value if isinstance(value, bytes) else json.dumps(value).encode(), offset=offset)
        for offset, value in enumerate(values, first)
    ]


def shipped(sender, checkpoint, targets):
    """The shuffle records of a worker that has just this sender."""
    folded = {(sender.topic, sender.partition): checkpoint.folded}
    return Shuffler(sender.plan, targets).pack([sender], folded, NOW).records


def restored(task, log):
    for _ in task.restore(dict(log)):
        pass
    return task


def drain(task):
    rows = []
    while task.rows_due:
        rows += [row for _, row in task.rows(1000)]
    return rows

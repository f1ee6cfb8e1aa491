# cython: language_level=3, nonecheck=False
"""The native floor's loop over records. It is compiled against the worker's own build."""

from worker.engine.records cimport Record, Records
from worker.events.scanning.scanner cimport Scanner


def scan_all(Scanner scanner, Records records):
    cdef Record record = records.at(0)
    cdef const unsigned char *data
    for index in range(records._count):
        records.show(record, index)
        data = record._buffer
        if not scanner.scan(data + record._start, record._value_size):
            raise ValueError(f"the scanner gave up on {record.value()!r}")

"""Pipelines and generated input for the tests of decoding."""

import io

import fastavro

from tests.support.waiting import wait_until
from worker.base.errors import Pending
from worker.pipeline.model import Aggregate, Pipeline, Sink, Source, Time, Window


def pipeline_for(format="json", url=None, **changes):
    parts = {
        "name": "page-stats",
        "source": Source(("in",), format=format),
        "key": ("k",),
        "time": Time(field="ts"),
        "windows": {"w": Window("tumbling", 1000, 1000)},
        "aggregates": {"total": Aggregate("sum", field="v")},
        "sink": Sink("out"),
        "schema_registry": url and {"url": url},
    }
    return Pipeline(**parts | changes)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def answered(call, *arguments):
    """What the call gives or raises, once the registry's answer is in."""

    def attempt():
        try:
            return [call(*arguments)]
        except Pending:
            return None

    return wait_until(attempt, "the registry's answer")[0]


def mutated(random, data, pieces=(b"",)):
    """`data` with a few bytes changed, dropped, or swapped for one of `pieces`."""
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at = random.randint(0, len(data))
        data[at : at + random.randint(0, 2)] = random.choice([random.randbytes(1), *pieces])
    return bytes(data)


def scanned(scanner, record):
    """The repr of the fields, which tells 1 from 1.0 and True; None if the scanner gives up."""
    return repr(tuple(scanner.fields.listed())) if scanner.scan_bytes(record) else None


NAMES = [b'"a"', b'"b"', b'"c"', b'"a.b"', b'"b.c"', b'"\\u0061"', '"é"'.encode(), b'"x"', b'""']
ORDINARY = (
    b'1 -0 -0.0 2.5 1e3 0.1e-400 null true false "t" "" "[{\\"" "\\\\" "\\ud83d\\ude00"'.split()
)
ODD = [
    *b'NaN -Infinity 1e999 18446744073709551616 -9999999999999999999 "\\ud800" "\\udc00x"'.split(),
    *(b'"caf\xe9"', b'"\xed\xa0\x80"', b'"\\u0000"', b"9" * 4000, b"9" * 4001, b"-" + b"9" * 4400),
    *(b"[" * depth + b"]" * depth for depth in (126, 127, 128)),
]


def json_object(random, depth=0):
    def value():
        kind = random.random()
        if kind < 0.3 and depth < 3:
            return json_object(random, depth + 1)
        if kind < 0.4:
            return b"[%s]" % b",".join(value() for _ in range(random.randint(0, 2)))
        return random.choice(ODD if kind > 0.93 else ORDINARY)

    pairs = (random.choice(NAMES) + b":" + value() for _ in range(random.randint(0, 5)))
    return b"{%s}" % b",".join(pairs)


def avro_record(name="Event", /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def avro_bytes(schema, datum):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, datum)
    return stream.getvalue()

"""The readers alone, with their input cut into chunks at random."""

import csv
import io
import json
import tracemalloc
from contextlib import suppress
from itertools import chain, repeat
from random import Random

import pytest

from tests.events.samples import mutated, pipeline_for
from worker.base.errors import Rejected
from worker.events.limits import MAX_RECORD_BYTES
from worker.replaying.formats.reading import EventFile
from worker.replaying.formats.roles import roles_in
from worker.replaying.formats.stream import DamagedFile, FileError, UnsuitedFile

FIELDS = ["ts", "k", "v"]


def events_in(chunks, notes=None):
    """(line, the fields or the reason for rejecting them) of each record that is not blank."""
    file = EventFile(iter(chunks), "-", (notes if notes is not None else []).append, FIELDS)
    decode = file.decoder(roles_in(pipeline_for()), FIELDS).decode
    for lines, records in file.batches():
        for line, record in zip(lines, records, strict=True):
            if record.strip():
                try:
                    yield line, decode(record)
                except Rejected as rejected:
                    yield line, rejected.reason


def read(text, notes=None):
    return list(events_in([text.encode() if isinstance(text, str) else text], notes))


def cut(random, data):
    """The first chunk is long enough to show the encoding, as an InputStream's is."""
    ends = sorted(random.randint(8, max(len(data), 8)) for _ in range(random.randint(0, 30)))
    return [data[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


def random_file(random):
    """A file's text, and the line and fields of each event in it."""
    kind = random.choice(["lines", "array", "objects", "csv"])
    delimiter, indent = random.choice(",;\t"), random.choice([None, 1])
    text, expected = {"array": "[", "csv": delimiter.join(FIELDS) + "\n"}.get(kind, ""), []
    for ts in range(random.randint(1, 8)):
        key = "k" + "".join(random.choices('é€"\\,;\t\n []{}', k=random.randint(0, 6))) + "k"
        event = {"ts": ts, "k": key, "v": random.choice([None, -3, 2.25])}
        text += ("," if kind == "array" and ts else "") + "\n" * random.randint(0, 2)
        expected.append((text.count("\n") + 1, tuple(event.values())))
        if kind == "csv":
            row = io.StringIO()
            csv.writer(row, delimiter=delimiter, lineterminator="\n").writerow(event.values())
            text += row.getvalue()
            continue
        for _ in range(random.choice([0, 1, 7])):
            event["x"] = [{"x": event.get("x"), "y": "]}"}]
        spread = {"lines": None, "objects": 1}.get(kind, indent)
        text += json.dumps(event, indent=spread, ensure_ascii=False) + "\n" * (kind != "array")
    return text + "]" * (kind == "array"), expected


def test_any_layout_encoding_and_chunking_gives_the_events_that_were_written():
    random = Random(5)
    for _ in range(600):
        text, expected = random_file(random)
        text = text.replace("\n", random.choice(["\n", "\r\n"]))
        encoding = random.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
        assert list(events_in(cut(random, text.encode(encoding)))) == expected, text


def test_a_damaged_file_gives_events_or_a_message():
    random, finished = Random(6), 0
    for _ in range(600):
        data = mutated(random, random_file(random)[0].encode(), [b"", b'"', b"\n", b"]", b"{"])
        with suppress(FileError):
            lines = [line for line, _ in events_in(cut(random, data))]
            assert lines == sorted(lines)
            finished += 1
    assert 0 < finished < 600


@pytest.mark.parametrize(
    "first", ["[1, 2]", '[{"ts": 0}]', "[INFO] up", "{", '{"ts": 0,', "42", "ts", "a,b;c", "\0\1"]
)
def test_a_bad_first_line_spoils_only_itself(first):
    assert read(first + '\n{"ts": 1}\n{"ts": 2}\n') == [
        (1, "undecodable"),
        (2, (1, None, None)),
        (3, (2, None, None)),
    ]


@pytest.mark.parametrize("zeros", [1, 2, 3, 4, 9, 4096])
def test_zero_bytes_before_the_first_record_are_not_taken_for_an_encoding(zeros):
    assert read("\0" * zeros + '{"ts": 1}\n{"ts": 2}\n{"ts": 3}\n') == [
        (1, "undecodable"),
        (2, (2, None, None)),
        (3, (3, None, None)),
    ]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_encodings_are_read_with_or_without_their_mark(encoding, mark):
    assert read(f"{mark}ts,k,v\n1,東京😀,2\n".encode(encoding)) == [(2, (1, "東京😀", 2))]


def test_an_arrays_other_values_are_rejected_one_by_one():
    assert read('[null,\n"a,]", [1],\n{"ts": 1}\n]') == [
        (1, "undecodable"),
        (2, "undecodable"),
        (2, "undecodable"),
        (3, (1, None, None)),
    ]


def test_remarks_around_an_array_spoil_only_themselves():
    assert read('// "draft [1]\n```json\n[\n{"ts":\n1}\n]\n```\n') == [
        (1, "undecodable"),
        (2, "undecodable"),
        (4, (1, None, None)),
        (7, "undecodable"),
    ]


@pytest.mark.parametrize("text", ["", "\n \n", "\ufeff", "[]", "[\n]\n", "ts,k,v\n"])
def test_a_file_may_hold_no_events(text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('[{"ts": 1},\n{"ts": 2}', "opens on line 1 never closes"),
        ('[{"ts": 1},\n{"ts": ', "line 2: the file ends inside"),
        ('[{"ts": 1},\n{"ts": 2,\n"k": "a},\n{"ts": 3}]', "line 3: a string has no closing quote"),
        ('[{"ts": 1}},\n{"ts": 2}]', "line 1: a } closes nothing"),
        ('ts,k,v\n1,"a,1\n2,b,1\n', "line 2: a quote opens a cell"),
        ('ts,k,v\n1,"a,1\n2,"b",1\n', "line 2: a quote opens a cell"),
        ('{"ts": 1}\n'.encode("utf-16")[:-1], "starts as UTF-16"),
    ],
)
def test_damage_that_hides_later_records_stops_the_file(data, message):
    with pytest.raises(DamagedFile, match=message):
        read(data)


def test_windows_1252_is_announced_and_never_assumed_in_a_utf8_file():
    notes = []
    assert read(b'{"k": "a"}\n{"k": "\x80"}\n', notes)[1] == (2, (None, "€", None))
    assert "Windows-1252" in notes[0]
    assert read('{"k": "é"}\n'.encode() + b'{"k": "\x80"}\n')[1] == (2, "undecodable")
    assert read("ts,k,v\n1,é,1\n".encode() + b"2,\x80,1\n")[1] == (3, "undecodable")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("ts,k,v\r1,a,2.5\r", 2),
        ("ts|k|v\n1|a|2.5", 2),
        (' V , "K" ,TS\n 2.5 , "a" , 1\n', 2),
        ("Sales, by k\nts\n\nts;k;v\n1;a;2,5\n;;\n", 5),
        ("sep=;\nts;k;v\n1;a;2,5\nts;k;v\n", 3),
        ('ts,k,v,"wrapped\nheading"\n1,a,"2,5",x\n', 3),
        ("# ts,k,v\n1,a,2.5,\n", 2),
        ("ts,K,k,v\n1,b,a,2.5\n", 2),
    ],
)
def test_csv_layouts(text, line):
    assert read(text) == [(line, (1, "a", 2.5))]


def column(*cells, delimiter=";", other="", notes=None):
    rows = ["ts k v x".replace(" ", delimiter)]
    rows += [delimiter.join(["1", "a", f'"{cell}"', f'"{other}"']) for cell in cells]
    return repr([event[2] for _, event in read("\n".join(rows), notes)])


def test_cells_become_the_values_that_they_spell():
    cells = "12", "-1.5", "1e-3", "", "TRUE", "007", "+4912", "12e45", "NA", "1,2,3", "\u22122"
    expected = [12, -1.5, 0.001, None, True, "007", "+4912", "12e45", "NA", "1,2,3", -2]
    assert column(*cells) == repr(expected)


def test_a_columns_numbers_tell_its_decimal_mark():
    assert column("1.234", "1,234", "1.234,5", "1 234,5") == "[1234, 1.234, 1234.5, 1234.5]"
    assert column("1.234", "1,234", "2.5", "1'234.5") == "[1.234, 1234, 2.5, 1234.5]"
    assert column("1,234", "1,234,567", delimiter=",") == "[1234, 1234567]"
    assert column("1.234", delimiter=",") == "[1.234]"


def test_a_mark_taken_from_the_rest_of_the_file_is_announced():
    notes = []
    assert column("1,234", notes=notes) == "[1.234]"
    assert column("1,234", delimiter=",", other="2.5", notes=notes) == "[1234]"
    assert [note.rpartition(" ")[2] for note in notes] == ["comma.", "point."]


@pytest.mark.parametrize(
    ("cells", "delimiter"), [(["1,234"], ","), (["1.234"], ";"), (["2.5", "2,5", "1,234"], ";")]
)
def test_an_ambiguous_number_is_never_guessed(cells, delimiter):
    with pytest.raises(UnsuitedFile, match=r"could be 1234 or 1\.234"):
        column(*cells, delimiter=delimiter)


def test_negative_numbers_as_accounts_write_them():
    assert column("(3,25)", "1.234-", "-", "(x)", "(-1)") == "[-3.25, -1234, '-', '(x)', '(-1)']"


def test_keys_that_are_all_whole_lose_their_point():
    assert [event[1] for _, event in read("ts,k\n1,42.0\n1,\n1,7\n")] == [42, None, 7]


def test_keys_keep_their_spelling():
    keys = ["1.1", "1.10", "2.0", "01", "1e5", "TRUE", "NA"]
    assert [event[1] for _, event in read("ts,k\n" + "".join(f"1,{k}\n" for k in keys))] == keys


def test_rows_that_do_not_fit_the_header():
    notes = []
    text = 'ts,k,v\n1,a,2,5\n1,"a"b,2\n1.76723E+12,a,2\n1,a\n1,5" disk,2\n'
    assert [event for _, event in read(text, notes)] == [
        *("undecodable", "undecodable", "bad_time"),
        (1, "a", None),
        (1, '5" disk', 2),
    ]
    assert "fewer cells" in notes[0]


def test_a_header_must_be_there_and_clear():
    with pytest.raises(UnsuitedFile, match="no header row that names 'ts', 'k', 'v'"):
        read("1,a,2\n2,a,3\n")
    with pytest.raises(UnsuitedFile, match="columns 3 and 4 could both be 'v'"):
        read("ts,k,v,v\n1,a,2,3\n")


def peak_memory(chunks):
    tracemalloc.start()
    try:
        last = None
        for _, event in events_in(chunks):
            last = last if last == "too_large" else event
        return last, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_record_lost_in_padding_is_no_blank_line():
    padding = [b" " * 2**20] * 18
    assert list(events_in([b"{}\n", *padding, b"{}", *padding, b"\n"]))[1] == (2, "too_large")


LAYOUTS = pytest.mark.parametrize(
    ("start", "before", "after", "end"),
    [
        (b"", b'{"ts": 1, "x": "', b'"}\n', b""),
        (b"[", b'{"ts": 1, "x": "', b'"},', b"]"),
        (b"ts,x\n", b"1,", b"\n", b""),
    ],
    ids=["lines", "array", "csv"],
)


@LAYOUTS
def test_a_long_file_is_never_held(start, before, after, end):
    record = before + b"x" * 2**14 + after
    last, peak = peak_memory(chain([start + record], repeat(record, 1000), [end]))
    assert last == (1, None, None)
    assert peak < 4 * 2**20


@LAYOUTS
def test_a_record_past_the_limit_is_never_held(start, before, after, end):
    filling = repeat(b"x" * 2**16, 6 * MAX_RECORD_BYTES // 2**16)
    last, peak = peak_memory(chain([start + before + after + before], filling, [after + end]))
    assert last == "too_large"
    assert peak < 5 * MAX_RECORD_BYTES

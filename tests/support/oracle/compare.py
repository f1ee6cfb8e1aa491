"""Rows against the oracle's, within each aggregate's stated error."""

import json
import math
from collections import defaultdict

from tests.support.oracle.series import ANYTHING
from tests.support.oracle.values import Near, plain, same


def assert_rows(rows, expected):
    """Each key's rows of each window are the expected ones: all of them, once, and in order.

    A row is a dict, its JSON, or a pair of the record's key and either.
    """
    found = defaultdict(list)
    for row in rows:
        *record_key, columns = row if isinstance(row, tuple) else (row,)
        if not isinstance(columns, dict):
            columns = json.loads(columns, parse_constant=_refuse)
        key = tuple(columns[name] for name in expected.key_columns)
        after, last = expected.unsettled.get(columns["window"], (0, 0))
        if not after < columns["window_end"] <= last:
            found[columns["window"], key].append((columns, record_key))
    for series in sorted(found.keys() | expected.series.keys(), key=repr):
        wanted = expected.series.get(series, [])
        if wanted and wanted[0].versions:
            _assert_versions(found[series], wanted)
        elif wanted is not None:
            _assert_redone(found[series], wanted, expected.redone.get(series, ()))


def _assert_redone(found, wanted, ends):
    """At these ends the last version counts, and each but the first must say that it is one."""
    by_end = {row.columns["window_end"]: row for row in wanted}
    for end in ends:
        versions = [(dict(x), key) for x, key in found if x["window_end"] == end]
        flags = [columns.pop("revised", False) for columns, _ in versions]
        assert all(flags[1:]), f"repeated\n  {versions}"
        if end in by_end and None not in by_end[end].alternatives:  # `when` takes no row back
            _assert_series(versions[-1:], [by_end[end]])
    others = [row for end, row in by_end.items() if end not in ends] if ends else wanted
    _assert_series([each for each in found if each[0]["window_end"] not in ends], others)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def _assert_series(found, wanted):
    position = 0
    for row in wanted:
        columns, record_key = found[position] if position < len(found) else (None, None)
        if columns is None or columns["window_end"] > row.columns["window_end"]:
            if None not in row.alternatives:
                raise AssertionError(f"missing row\n  {row.columns}\nthe next one is\n  {columns}")
            continue
        if all(differences(columns, each) for each in [row.columns, *row.alternatives] if each):
            wrong = differences(columns, row.columns)
            raise AssertionError(f"wrong {wrong}\n  found  {columns}\n  wanted {row.columns}")
        _assert_record_key(record_key, row)
        position += 1
    if position < len(found):
        raise AssertionError(f"unexpected row\n  {found[position][0]}")


def _assert_versions(found, wanted):
    """Revisions may be skipped or repeated, but never go back, and the last is always written."""
    by_end = defaultdict(list)
    for columns, record_key in found:
        by_end[columns["window_end"]].append((columns, record_key))
    for row in wanted:
        written, left = by_end.pop(row.columns["window_end"], []), row.versions
        assert all(columns["revised"] for columns, _ in written[1:]), f"repeated\n  {written}"
        for columns, record_key in written:
            _assert_record_key(record_key, row)
            while left and not _is_version(columns, left[0]):
                left = left[1:]
            assert left, f"wrong version\n  found  {columns}\n  wanted one of {row.versions}"
        if last := row.versions[-1]:
            assert written, f"missing row\n  {last}"
            columns = written[-1][0]
            assert _is_version(columns, last), f"last version\n  found  {columns}\n  wanted {last}"
    assert not by_end, f"unexpected rows\n  {by_end}"


def _is_version(columns, version):
    return version is ANYTHING or (version is not None and not differences(columns, version))


def _assert_record_key(found, row):
    for key in found:
        key = key.decode() if isinstance(key, bytes) else key
        assert key == row.record_key, f"record key of {row.columns}"


def differences(found, wanted):
    """The names of the columns that disagree."""
    if list(found) != list(wanted):
        return ["columns"]
    return [name for name in wanted if not agrees(found[name], wanted[name])]


def agrees(found, wanted):
    if wanted is ANYTHING:
        return True
    if isinstance(wanted, float):
        wanted = Near(wanted, 1e-12 * abs(wanted))
    if isinstance(wanted, Near) and math.isfinite(wanted.value):
        return type(found) in (int, float) and abs(found - wanted.value) <= wanted.error
    return same(found, plain(wanted))

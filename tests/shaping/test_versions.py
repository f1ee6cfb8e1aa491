"""A table's versions, against a search of everything that was ever written to it."""

import random

from worker.expressions.versions import VersionedTable


def found_in(table, key, moment):
    return table.entries[key].as_of(moment).entry if key in table.entries else None


def test_a_key_has_the_last_entry_written_that_is_stamped_no_later():
    for seed in range(60):
        pick, table, written, horizon = random.Random(seed), VersionedTable({}), [], 0
        for now in range(1, 120):
            key, entry = pick.choice("abc"), pick.choice([None, now, now])
            written.append((key, now + pick.choice([0, 0, 0, -1, -6, 9]), entry))
            table.put(*written[-1])
            if pick.random() < 0.1:
                horizon = max(horizon, now - pick.randrange(30))
            while table.has_expired(horizon):
                table.forget(horizon)
            for key in "abc":
                moment = pick.randrange(horizon, now + 12)
                due = [(time, entry) for k, time, entry in written if k == key and time <= moment]
                # A key that was deleted before the horizon is like one that never was.
                if due and (due[-1][1] is not None or due[-1][0] > horizon):
                    assert found_in(table, key, moment) == due[-1][1], seed
        while table.has_expired(1000):
            table.forget(1000)
        last = {key: entry for key, _, entry in written}
        left = {key: (each.entry, each.earlier) for key, each in table.entries.items()}
        assert left == {key: (entry, None) for key, entry in last.items() if entry is not None}
        assert table.size == table.count_entries() == len(left)


def test_a_key_in_two_partitions_goes_by_time_whichever_is_read_first():
    changes = {0: [(10, "a"), (30, "c")], 1: [(20, "b"), (40, None)]}
    for order in ([0, 1], [1, 0]):
        table = VersionedTable({})
        for partition in order:
            for time, entry in changes[partition]:
                table.put("k", time, entry, partition)
        assert [found_in(table, "k", at) for at in range(5, 50, 10)] == [*"aabc", None]

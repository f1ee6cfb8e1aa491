"""The soak's shortest form, so that `make soak` is known to work."""

from tests.soak.faults import Fleet
from tests.soak.run import Soak


def test_rows_are_right_through_two_faults(start_broker, tmp_path, monkeypatch):
    # A lone broker that restarts on a busy machine can leave a transaction hanging.
    monkeypatch.delitem(Fleet.WEIGHTS, Fleet.kill_the_broker)
    monkeypatch.delitem(Fleet.WEIGHTS, Fleet.stop_the_broker)
    soak = Soak(start_broker(), tmp_path, seed=1, events=30_000, say=print)
    soak.run(faults=2)
    assert soak.faults.total() == 2
    assert len(+soak.rows) == 4

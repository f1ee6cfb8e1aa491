"""The soak's shortest form, so that `make soak` is known to work."""

from tests.soak.run import Soak


def test_rows_are_right_through_two_faults(start_broker, tmp_path):
    soak = Soak(start_broker(), tmp_path, seed=1, events=30_000, say=print, protocols=["classic"])
    soak.run(faults=2)
    assert soak.faults.total() == 2
    assert len(+soak.rows) == 8

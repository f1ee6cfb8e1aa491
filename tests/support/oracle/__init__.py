"""What a pipeline must write, worked out the slow way. It shares no code with `worker`.

    expected = recompute(yaml.safe_load(text), events)
    assert_rows(rows, expected)

`placing` decides where each event counts, and `series` recomputes every row from its events.
"""

from tests.support.oracle.compare import assert_rows
from tests.support.oracle.placing import Disturb, Event, Late, Tick
from tests.support.oracle.rows import recompute, recompute_regrouped

__all__ = ["Disturb", "Event", "Late", "Tick", "assert_rows", "recompute", "recompute_regrouped"]

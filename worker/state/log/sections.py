"""The shapes of the sections that say how far events were taken, where a cursor can't."""

from worker.state.log.numbers import ItemTime, Time

_Event = tuple[int, int]  # its origin and arrival
_Stamp = tuple[Time, Time, Time]
_Turn = tuple[ItemTime, ItemTime, bool]  # its time, its turn, and whether that was the watermark

# `turns`: events with their turn, or with None once taken; and ends of rows, by key.
TurnChanges = tuple[list[tuple[_Event, _Turn | None]], dict[str, ItemTime]]
# `open`: the cursor, the last session written, and by key the sessions that were open then.
Listing = tuple[_Stamp, _Stamp, dict[str, list[_Stamp]]]

"""The ranges that stored numbers are held to, so that no arithmetic on them can overflow."""

from typing import Annotated

import msgspec

from worker.base.time_bounds import FOREVER, NEVER, NO_START

# With room for a window's size to be added, and for the sum to fit a word.
Time = Annotated[int, msgspec.Meta(ge=NEVER - NO_START, le=FOREVER + NO_START)]
# One that an item may be given. Any later one would not fit there.
ItemTime = Annotated[int, msgspec.Meta(ge=NEVER, le=NO_START)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2 * FOREVER)]
Offset = Annotated[int, msgspec.Meta(ge=-1, le=2 * FOREVER)]

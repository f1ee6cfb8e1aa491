"""The user's own function, between decoding and everything else."""

import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from worker.base import usercode
from worker.base.errors import Rejected
from worker.base.values import shown
from worker.events.json.decoder import JsonDecoder


def as_json(value: object) -> object:
    """For `json.dumps`: the Python values that stand for a JSON one."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"an event holds a {type(value).__name__}, which JSON can't")


_encode = json.JSONEncoder(default=as_json).encode


class Transform:
    """Its events go through JSON, so they keep a record's limits and share nothing with it."""

    def __init__(self, reference: str, folder: Path | None, kept: Sequence[str]) -> None:
        self._name, self._function = reference, usercode.find(reference, folder)
        self.decoder = JsonDecoder(kept)
        self.gave_several = False  # for the last record, even if its list held only one

    def events(self, value: Any) -> Iterator[bytes]:
        try:
            result = self._function(value)
            self.gave_several = isinstance(result, list | tuple | Iterator)
            for event in result if self.gave_several else [result]:
                if isinstance(event, Mapping):
                    yield _encode(event).encode()
                elif event is not None:
                    problem = f"{self._name} gave {shown(event)}. It must give a dict, a list of"
                    raise Rejected("transform", f"{problem} dicts, or None")
        except Rejected:
            raise
        except (Exception, SystemExit) as error:
            raise Rejected("transform", f"{self._name} failed: {_described(error)}") from None


def _described(error: BaseException) -> str:
    """With the line of the user's function that it came through."""
    frames = list(traceback.walk_tb(error.__traceback__))[1:2]
    places = [f" at {Path(f.f_code.co_filename).name}:{line}" for f, line in frames]
    own = places if frames and frames[0][0].f_globals.get("__package__") != "json" else []
    return shown(error, 300) + "".join(own)

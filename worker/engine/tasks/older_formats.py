"""Reads a head, segment or parcel of any format, and gives it as the present one.

Format 2 differs in a stepped window's progress, in lacking fields that have defaults, and in
shuffling a list, its note, with each unfolded event.

In format 1, besides, each window stored its own items, each as a key, three integers and a partial
for every slot. Each source partition spoke only for itself in the shuffle. A head knew aggregates,
not partials, and had no outlines of its windows.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from worker.aggregates.registry import OPS
from worker.base.errors import StateError
from worker.base.message_pack import pack, unpack
from worker.base.time_bounds import FOREVER, NEVER, NO_START
from worker.engine.changing.inheritance import next_end_of
from worker.engine.plan.plan import Plan
from worker.engine.plan.stores import stable_id
from worker.pipeline.model import Aggregate
from worker.state.log.frames import reading, unframe
from worker.state.log.head import Head, WindowHead, check_identity, decode_head
from worker.state.log.log import Section, Segment
from worker.state.log.numbers import Count, Offset, Time
from worker.state.log.outline import Outline
from worker.state.log.parcel import UNFOLDED_SLOTS, Parcel
from worker.state.log.sources import Claim, Place, bits_of, packed
from worker.state.log.steps import StepProgress

NO_SIZES = (
    "the state is in format 1, which does not record sizes. To keep it through a change of a window"
    " or of `over`, first let a worker of this release run the unchanged file."
)
# How an event's value is found in its partial, by the monoid's name, where the two differ.
_VALUES = {
    "mean": (1,),
    "moments": (1,),
    "first": (4,),
    "last": (4,),
    "arg_min": (0, 4),
    "arg_max": (0, 4),
}


class _Head(msgspec.Struct):
    """The fields that only format 1 had."""

    # A source's topic, partition, watermark, whether it is left out, and its last parcel's offset.
    sources: list[tuple[str, Count, Time | None, bool, Offset]] = []
    aggregates: dict[str, Time] = {}  # from when each is complete


class _Segment(msgspec.Struct, array_like=True):
    checkpoint: int
    slots: list[str]
    entries: int
    horizons: dict[str, int]
    sections: list[tuple[str, str, bytes]]  # window id, kind, data


class _Parcel(msgspec.Struct, array_like=True):
    identity: dict[str, Any]
    watermark: Time | None
    left_out: bool
    seen: Time
    slots: list[str]
    batches: dict[str, bytes]  # by window id


def read_head(plan: Plan, record: bytes) -> Head:
    head, version = decode_head(record), record[0]
    with reading():
        if version == 1:
            _take_over(plan, head, msgspec.convert(unpack(unframe(record)), _Head))
        if version <= 2:
            for id, window in head.windows.items():
                if (outline := plan.outlines.get(id, window.outline)) and outline.every:
                    window.progress = _step_progress(outline, window.progress)
    return head


def read_segment(plan: Plan, version: int, data: Any) -> Segment:
    if version > 1:
        return msgspec.convert(data, Segment)
    old = msgspec.convert(data, _Segment)
    sections = [_section(plan, *section, old.slots) for section in old.sections]
    return Segment(old.checkpoint, old.slots, old.entries, old.horizons, sections)


def read_parcel(plan: Plan, version: int, data: Any, sender: Place) -> Parcel:
    if version > 1:
        parcel = msgspec.convert(data, Parcel)
        if version == 2:
            parcel.slots += UNFOLDED_SLOTS
            parcel.sections = list(map(_split_notes, parcel.sections))
        return parcel
    old = msgspec.convert(data, _Parcel)
    check_identity(old.identity, plan.identity)  # or the sender might be none of our sources
    spoke = old.left_out or old.watermark is not None
    claims = [Claim(_bit(sender, old.identity), old.watermark)] if spoke else []
    sections = [_section(plan, id, "", batch, old.slots) for id, batch in old.batches.items()]
    return Parcel(old.identity, claims, old.seen, old.slots, sections)


def lacks_sizes(windows: Mapping[str, WindowHead]) -> bool:
    """The one thing that no rewriting can make up for."""
    return not any(window.outline for window in windows.values())


def _step_progress(outline: Outline, old: list[Any]) -> list[Any]:
    """The watermark had passed every end. Only `revise` added `final_to` and a revision in hand."""
    passed, last_key, *rest = old
    in_hand = NEVER if last_key is None else next_end_of(outline, passed)
    final_to, key, end = rest or (max(passed, in_hand), None, 0)
    revision = None if key is None else (key, end)
    return [*StepProgress(passed, last_key, final_to, (passed, in_hand, 0), [], revision=revision)]


def _split_notes(section: Section) -> Section:
    """They were the last column. Each of their parts gets one more."""
    if section.windows or not section.data:
        return section
    keys, plain, columns = unpack(section.data)
    parts = [(id, watermark, ceiling, remark) for id, watermark, ceiling, *remark in columns[-1]]
    return section._replace(data=pack([keys, plain, [*columns, *zip(*parts, strict=True)]]))


# The rest is for format 1.


def _take_over(plan: Plan, head: Head, old: _Head) -> None:
    for aggregate, own in zip(plan.pipeline.aggregates.values(), plan.aggregates, strict=True):
        slot = own.slot.id
        if (since := old.aggregates.get(_aggregate_id(aggregate, slot))) is not None:
            head.slots[slot] = min(since, head.slots.get(slot, since))
    for topic, number, watermark, left_out, applied in old.sources:
        awaited = watermark is None and not left_out
        head.claims.append((_bit((topic, number), head.identity), NEVER if awaited else watermark))
        head.taken_to = max(head.taken_to, applied + 1)


def _aggregate_id(aggregate: Aggregate, slot: str) -> str:
    """Options at their defaults were left out."""
    defaults = OPS[aggregate.op].options if aggregate.op in OPS else {}
    options = {
        option: list(map(float, value)) if isinstance(value, tuple) else float(value)
        for option, value in aggregate.options.items()
        if option in defaults and value != defaults[option].default
    }
    return stable_id(slot, aggregate.op, options, aggregate.over)


def _bit(source: Place, identity: dict[str, Any]) -> bytes:
    if source[1] >> 20:
        raise ValueError("no topic has that many partitions")
    return packed(bits_of([source], identity["source.topic"]))


def _section(plan: Plan, id: str, kind: str, data: bytes, slots: list[str]) -> Section:
    holds = next((store.items.kind for store in plan.stores if id in store.ids), None)
    if kind == "written" or holds is None or not data:
        return Section([id], kind, data)
    if kind == "drop":
        return Section([id], kind, pack((unpack(data), NEVER, FOREVER)))
    starts, data = unpack(data) if kind == "sessions" else (None, data)
    monoids = [plan.slots[x].slot.monoid.identity[0] if x in plan.slots else "" for x in slots]
    return Section([id], "items", _items(holds, unpack(data), monoids, starts))


def _items(kind: str, flat: list[Any], monoids: list[str], starts: Any) -> bytes:
    """`monoids` has a name for each slot."""
    width = 4 + len(monoids)
    if len(flat) % width:
        raise StateError("a stored batch has the wrong length")
    keys, times, middle, last, *columns = (flat[index::width] for index in range(width))
    if kind == "panes":  # the middle is how long after its start it is due, the last its events
        dues = [start + wait for start, wait in zip(accumulate(times), middle, strict=True)]
        plain = [times, _steps(dues), _steps([1] * len(keys)), last]
        for monoid, column in zip(monoids, columns, strict=True):
            if ":" in monoid:  # a user's own
                column[:] = map(_stragglers_last, column)
    else:  # the middle is its origin, and the last its arrival
        plain = [times, last, _steps(middle), _steps(starts or [NO_START] * len(keys)), []]
    if kind == "events":
        columns = list(map(_values, monoids, columns))
    return pack([keys, plain, columns])


def _values(monoid: str, partials: list[Any]) -> list[Any]:
    if monoid not in _VALUES:
        return partials
    return [partial and partial[place] for partial in partials for place in _VALUES[monoid]]


def _stragglers_last(partial: Any) -> Any:
    """Values that had missed their pane's close were stamped with the time 0."""
    if type(partial) is not list:
        return partial
    return [(time or FOREVER, *rest) for time, *rest in partial]


def _steps(numbers: list[int]) -> list[int]:
    return [number - before for before, number in pairwise([0, *numbers])]

"""Gives a partition's stored windows to those of the pipeline file that is now in force."""

from collections.abc import Callable, Iterator

from worker.base.time_bounds import NEVER
from worker.engine.changing.inheritance import Horizon, find_donor, find_span, next_end_of
from worker.engine.partition_windows import PartitionWindows
from worker.state.log.head import Head, WindowHead
from worker.state.log.log import Segment


class Adoption:
    def __init__(self, windowing: PartitionWindows) -> None:
        self._windowing, self._plan = windowing, windowing.plan
        sink = self._plan.pipeline.sink
        self._remembers = f"{sink.emit}/{sink.on_empty}"
        self.stored: dict[str, WindowHead] = {}  # as the head had them
        self.donors: dict[str, str] = {}  # of each of our windows that has one
        self.new_slots: set[str] = set()
        self.lost_slots: set[str] = set()
        self.is_change = False  # whether the stored head is out of date
        self.moves_items = False  # whether the log is
        self._own: dict[str, WindowHead] = {}
        self._span_slots: dict[tuple[str, str], set[str]] = {}  # by donor and heir

    def heads(self) -> dict[str, WindowHead]:
        windowing, known = self._windowing, self._windowing.completeness
        for id, view in windowing.views.items():
            head = self._own.get(id) or self._own.setdefault(id, self._new_head(id, 0))
            head.complete_from, head.lookback = known.windows[id], view.lookback
            head.progress = windowing.progress(id)
            if head.parent:
                slots = (column.slot.id for column in view.columns)
                head.slots = {x: known.spans.get((head.parent, head.span, x), NEVER) for x in slots}
        return self._own

    def adopt(self, head: Head, horizon: Horizon) -> None:
        """What has no donor has missed the events up to the horizon."""
        windowing, number, new_from = self._windowing, head.number + 1, horizon.seen + 1
        self.stored = head.windows
        missed = {}
        for id, outline in self._plan.outlines.items():
            found = find_donor(id, outline, head.windows, horizon)
            missed[id] = found.complete_from if found else new_from
            self.donors |= {id: found.donor} if found else {}
        for id in windowing.views.keys() - self._plan.outlines.keys():
            if id in windowing.spans:
                self._adopt_span(id, horizon)
            elif id in head.windows:
                self.donors[id] = id
        slots = {slot: head.slots.get(slot, new_from) for slot in self._plan.slot_ids}
        self.new_slots, self.lost_slots = slots.keys() - head.slots, head.slots.keys() - slots
        windowing.completeness.miss(missed, slots)
        for id in windowing.views:
            self._own[id] = self._continued(id, number)
        self._resume()
        self.is_change = self.moves_items or bool(self.new_slots or self.lost_slots)
        self.is_change |= {id: (x.outline, x.remembers) for id, x in self._own.items()} != {
            id: (x.outline, x.remembers) for id, x in head.windows.items()
        }

    def load(self, segment: Segment, into: Callable[..., None]) -> Iterator[None]:
        """`into` takes a set of windows, and the arguments of its `load`."""
        for ids, kind, data in segment.sections:
            heirs = {id: self._heirs(id, kind, segment.checkpoint) for id in ids}
            for windows, bits, views in self._windowing.heirs_of(ids, heirs):
                slots = segment.slots
                if (pair := (ids[0], views[0].id)) in self._span_slots:
                    slots = [slot if slot in self._span_slots[pair] else "" for slot in slots]
                    bits = [1 << [x for x in self._span_slots if x[1] == pair[1]].index(pair)]
                into(windows, kind, data, slots, bits)
                yield

    def _adopt_span(self, id: str, horizon: Horizon) -> None:
        parent, span = self._windowing.spans[id]
        donors = {
            x: each for x, each in self.stored.items() if each.parent == self.donors.get(parent)
        }
        for slot in dict.fromkeys(column.slot.id for column in self._windowing.views[id].columns):
            found = find_span(slot, span, donors, horizon)
            since = found.complete_from if found else horizon.seen + 1
            if since > NEVER + 1:
                self._windowing.completeness.spans[parent, span, slot] = since
            if found:
                self.donors.setdefault(id, found.donor)
                self._span_slots.setdefault((found.donor, id), set()).add(slot)
                self.moves_items |= found.donor != id

    def _new_head(self, id: str, number: int) -> WindowHead:
        own = self._plan.outlines.get(id), *self._windowing.spans.get(id, ())
        return WindowHead(number, NEVER, self._remembers, number, [], *own)  # type: ignore[arg-type]

    def _continued(self, id: str, number: int) -> WindowHead:
        head, stored = self._new_head(id, number), self.stored.get(id)
        self.moves_items |= self.donors.get(id, id) != id
        if stored and id in self.donors:
            head.since = stored.since
            if stored.remembers == self._remembers:
                head.remembers_since = stored.remembers_since
            # A longer `revise` or `lookback` needs segments for longer than they say.
            old, new = stored.outline, head.outline
            self.moves_items |= bool(new and new.revise > (old.revise if old else 0))
            self.moves_items |= self._windowing.views[id].lookback > stored.lookback
        return head

    def _resume(self) -> None:
        for windows in self._windowing.stored:
            progress = {}
            for view in (view for view in windows.views if view.id in self.donors):
                donor = self.stored[self.donors[view.id]]
                progress[view] = donor.progress
                if donor.outline and donor.outline.every and self.donors[view.id] != view.id:
                    next_end = next_end_of(donor.outline, donor.progress[0])  # type: ignore[arg-type]
                    progress[view] = windows.adapted(donor.progress, next_end)
            if progress:
                self._windowing.resume(windows, progress)

    def _heirs(self, donor: str, kind: str, checkpoint: int) -> list[str]:
        """A window that was removed and put back has no use for what it stored before."""
        stored = self.stored.get(donor)
        if stored is None or checkpoint < stored.since:
            return []
        if stored.parent:
            return [heir for each, heir in self._span_slots if each == donor]
        heirs = [heir for heir, each in self.donors.items() if each == donor]
        if kind != "written":
            return heirs
        if stored.remembers != self._remembers or checkpoint < stored.remembers_since:
            return []
        # What it remembers is of the rows under its name.
        name, outlines = stored.outline and stored.outline.name, self._plan.outlines
        return [donor] if donor in heirs else [x for x in heirs if outlines[x].name == name]

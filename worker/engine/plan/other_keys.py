"""A key that some aggregates have of their own, and the window that it gets.

An event goes to the owner of each of its keys. Those of other keys reply with their columns, and
the event's *ticket* says which row a reply is for.
"""

from dataclasses import dataclass, replace

from msgspec.structs import replace as changed

from worker.aggregates.pick import Carried
from worker.engine.plan.stores import StorePlan, WindowPlan, stable_id
from worker.pipeline.model import key_name
from worker.sliding.items import Items, Slot

# The slot of another key's event that has the pipeline's key, which the reply goes to. A whole
# event has its ticket there, if it has been given one beforehand.
ASKER = "asker"
KEY_SLOT = "key "  # and how the ids begin of those that have another key, or its ticket


@dataclass(frozen=True)
class OtherKey:
    id: str
    fields: tuple[str, ...]
    slot: Slot  # an event has the key there until it is scattered, and then its ticket
    store: StorePlan  # whose events begin with the ticket and the asker
    moves: list[tuple[int, int]]  # each other value's place in a whole event, and in those
    columns: dict[int, Slot]  # by place among the pipeline's aggregates: its slot in a reply
    reply: Items
    verdict: Items  # whether the pipeline key's owner has taken an event

    @property
    def name(self) -> str:
        return key_name(self.fields)

    @property
    def window(self) -> WindowPlan:
        return self.store.windows[0]


def window_for(own: WindowPlan, key: str, fields: tuple[str, ...], size: int) -> WindowPlan:
    """The pipeline's window, no longer than that key's aggregates need."""
    shape = replace(own.definition, size=size, every_events=1)
    outline = changed(own.outline, size=size, key=key, key_name=key_name(fields))
    id = stable_id(key, size, shape.max_events, shape.at_once, shape.panes)
    return WindowPlan(id, outline, shape)


def laid_out(slots: list[Slot]) -> dict[str, Slot]:
    """The same slots, for events that have no others."""
    own: dict[str, Slot] = {}
    for slot in slots:
        own.setdefault(slot.id, Slot(slot.id, slot.monoid, slot.value_id, list(own.values())))
    return own


def mail_items(columns: list[str]) -> Items:
    """A ticket, and then these values."""
    slots = [Slot(id, Carried(), id, []) for id in ("ticket", *columns)]
    return Items(list(laid_out(slots).values()), "events", False)

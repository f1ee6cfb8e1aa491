"""One key's sessions, from its events in the order in which they are taken."""

import math
from dataclasses import dataclass
from operator import attrgetter


@dataclass(eq=False)
class Session:
    events: list  # in the order in which they were added
    gap: int

    @property
    def start(self):
        return min(each.time for each in self.events)

    @property
    def end(self):
        return max(each.time for each in self.events) + self.gap

    @property
    def written(self):
        """The step at which its row is due, unless another event joins it first."""
        last = self.events[-1]
        return last.step_reaching(self.end, since=last.taken)

    def is_near(self, time, turn):
        return self.start - self.gap < time and turn < self.end


def sessions_of(events, gap):
    """In the order of their rows. Also gives how many events came behind a session's row."""
    sessions, stragglers = [], 0
    for event in sorted(events, key=attrgetter("order")):
        ahead = [each for each in sessions if event.turn < each.end]
        closed = [each for each in ahead if each.written < event.taken]
        near = [x for x in ahead if x not in closed and x.is_near(event.time, event.turn)]
        near.sort(key=attrgetter("start"))
        sessions = [each for each in sessions if each not in near]
        sessions.append(Session([*(x for each in near for x in each.events), event], gap))
        stragglers += bool(closed)
    return sorted(sessions, key=attrgetter("written", "end")), stragglers


def open_sessions(events, gap):
    return [each for each in sessions_of(events, gap)[0] if each.written == math.inf]

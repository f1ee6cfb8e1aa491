"""One key's sessions, as its events come."""


class Sessions:
    def __init__(self, gap):
        self.gap, self.all = gap, []

    def near(self, time, watermark):
        """Those that are not yet due, and less than the gap away."""
        return [
            events
            for events in self.all
            if max(time, watermark) < max(each.time for each in events) + self.gap
            and min(each.time for each in events) - self.gap < time
        ]

    def is_late(self, time, watermark):
        return time + self.gap <= watermark and not self.near(time, watermark)

    def add(self, event):
        near = self.near(event.time, event.watermark)
        self.all = [events for events in self.all if events not in near]
        self.all.append([*(each for events in near for each in events), event])

"""Keys are compared exactly, so one that only looks like an event's key finds nothing."""

import unicodedata

from worker.base.values import shown
from worker.replaying.formats.text import Notify


class KeySpelling:
    """Tells of the first such key in a file of labels or a table."""

    def __init__(self, note: Notify) -> None:
        self._note, self._has_noted = note, False

    def check(self, key: str) -> None:
        if not self._has_noted and not unicodedata.is_normalized("NFC", key):
            self._has_noted = True
            self._note(
                f"the key {shown(key)} has its accents apart from their letters (Unicode NFD), and"
                " matches only events that spell it so. If they don't, convert the file to NFC."
            )

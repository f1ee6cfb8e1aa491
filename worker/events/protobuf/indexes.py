"""The indexes after a schema's id, which say which of a file's messages a record holds."""

from collections.abc import Sequence
from typing import Any

from worker.base.errors import Rejected

_MOST_INDEXES = 100


def message_indexes(record: bytes, at: int) -> tuple[tuple[int, ...], int]:
    """A count and that many indexes, each a zigzag varint. Also gives the place after them."""
    if record[at : at + 1] == b"\0":  # short for the file's first message
        return (0,), at + 1
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(record[at : at + _MOST_INDEXES], at + 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append((number >> 1) ^ -(number & 1))
            number = shift = 0
            if len(numbers) == numbers[0] + 1 > 1:
                return tuple(numbers[1:]), end
    raise Rejected("undecodable", "no Protobuf message index follows the schema id")


def messages_at(file: Any, indexes: Sequence[int]) -> list[str]:
    """The full names of the messages that the indexes may mean, with the registry's reading first.

    A map's entry is a nested message too, though never a record. Some serializers count entries
    and some don't, and a registry may have moved them. So any of them may be part of an index.
    """
    found = [(file.package, file.message_type)]
    for index in indexes:
        found = [
            (f"{outer}.{message.name}", message.nested_type)
            for outer, siblings in found
            for message in _meant(siblings, index)
        ]
    return [name.removeprefix(".") for name, _ in found]


def _meant(siblings: Sequence[Any], index: int) -> list[Any]:
    own = [(place, each) for place, each in enumerate(siblings) if not each.options.map_entry]
    entries = len(siblings) - len(own)
    near = [pair for rank, pair in enumerate(own) if rank <= index <= rank + entries]
    # The one in that very place comes first, and then those that need the fewest entries counted.
    near.sort(key=lambda pair: (pair[0] != index, -pair[0]))
    return [each for _, each in near]

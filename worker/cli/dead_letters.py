"""Following a pipeline's dead letters: as text on a terminal, and JSON Lines anywhere else."""

from collections.abc import Iterable
from typing import Any

from worker.kafka.client.portable import headers_of
from worker.kafka.client.recent_records import Message
from worker.monitoring.logs import printable
from worker.monitoring.progress import moment

_SHOWN_CHARACTERS = 200
_NUMBERS = ("partition", "offset", "timestamp", "truncated")


def decode_letter(record: Message) -> dict[str, Any]:
    """The record's own headers may be named like ours, which begin at the last `reason`."""
    headers = headers_of(record) or ()
    ours = max((at for at, (name, _) in enumerate(headers) if name == "reason"), default=0)
    letter: dict[str, Any] = {"time": moment(record.timestamp()[1])}
    for name, value in headers[ours:]:
        text = _text(value) or ""
        is_number = name in _NUMBERS and text.isdecimal()
        letter[name] = int(text) if is_number and len(text) < 20 else text
    if ours:
        letter["headers"] = [[name, _text(value)] for name, value in headers[:ours]]
    return letter | {"key": _text(record.key()), "value": _text(record.value())}


def show_letters(batches: Iterable[list[Any]], topic: str) -> None:
    print(f"Dead letters in {topic}, as they come:", flush=True)
    for letters in batches:
        for letter in letters:
            told = {name: letter.get(name, "?") for name in ("topic", "partition", "offset")}
            place = "{topic} partition {partition}, offset {offset}".format(**told)
            value = letter["value"] or ""
            lines = (
                f"{letter['time']}  {letter.get('reason', '?')}  {place}",
                f"  {letter.get('detail', '')}",
                f"  {value[:_SHOWN_CHARACTERS]}{'...' * (len(value) > _SHOWN_CHARACTERS)}",
            )
            print(*map(printable, lines), sep="\n", flush=True)


def _text(data: Any) -> str | None:
    return None if data is None else str(data, "utf-8", "backslashreplace")

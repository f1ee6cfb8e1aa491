"""Which kind a window's settings describe, and whether they fit together."""

from collections.abc import Mapping
from typing import Any

from worker.base.hints import quoted
from worker.pipeline.durations import DAY, Months
from worker.pipeline.durations import format_duration as spell
from worker.pipeline.model import Window, WindowKind
from worker.pipeline.yaml.nodes import Location, Problems

MAX_PANES = 1_000_000
_ROUND_STEPS = (10, 100, 1_000, 10_000, 60_000, 3_600_000, DAY)
_PER_EVENT = {"max_events", "algorithm", "at_once", "current", "panes"}


def resolve_window(
    values: dict[str, Any] | None, at: Location, problems: Problems
) -> Window | None:
    if values is None or None in (values.get(key, 0) for key in ("size", "every", "gap", "zone")):
        return None
    usual = (Window.algorithm, Window.current)
    given = {key for key, value in values.items() if value and value not in usual}

    def refuse(keys: set[str], reason: str) -> None:
        for key in sorted(keys & given):
            problems.add((*at, key), f"{reason} Remove {key}.")

    if "gap" in given:
        refuse(given - {"gap"}, "a session window takes only gap.")
        return Window("session", values["gap"])
    if "size" not in given:
        problems.add(at, "needs a size, as in {size: 1m}, or a gap for sessions.")
        return None
    size, every = values["size"], values.get("every", values["size"])
    if every == "event" or isinstance(every, tuple):
        refuse({"cumulative", "offset", "zone"}, "with every: event, a window has no boundaries.")
        if isinstance(size, Months):
            problem = f"{spell(size)} has no fixed length, which every: event needs."
            problems.add((*at, "size"), f"{problem} Write it in days, such as 30d.")
            return None
        if "panes" in given:
            refuse({"max_events"}, "panes don't keep single events, and so can't count them back.")
            refuse({"algorithm"}, "the newest pane keeps changing, which daba can't spread out.")
        settings = {key: values[key] for key in _PER_EVENT & given}
        return Window("event", size, every_events=1 if every == "event" else every[0], **settings)

    for key in sorted(_PER_EVENT & given):
        problems.add((*at, key), f"needs every: event. Set that, or remove {key}.")
    if "cumulative" in given and "every" not in given:
        problems.add((*at, "cumulative"), "needs every, as in {size: 1d, every: 1m, ...}.")
    if not (
        _months_fit(size, every, given, at, problems) and _steps_fit(size, every, at, problems)
    ):
        return None
    kind: WindowKind = "tumbling" if size == every else "hopping"
    offset = values.get("offset") or 0
    offset = offset if isinstance(size, Months) else offset % size
    kind = "cumulative" if "cumulative" in given else kind
    return Window(kind, size, every, offset, zone=values.get("zone"))


def _months_fit(size: int, every: int, given: set[str], at: Location, problems: Problems) -> bool:
    long, short = isinstance(size, Months), isinstance(every, Months)
    if (long or short) and "zone" not in given:
        fix = "Add one, such as zone: UTC, or write it in days, such as 30d."
        key, months = ("size", size) if long else ("every", every)
        problems.add((*at, key), f"{spell(months)} has no fixed length, and needs a zone. {fix}")
    elif long != short and (short or "cumulative" not in given):
        fix = " For the month so far, add cumulative: true." if long else ""
        problem = f"size is {spell(size)}, and the two must both be in months or neither."
        problems.add((*at, "every"), problem + fix)
    elif long != short and DAY % every:
        problem = f"{spell(every)} does not end with every month."
        problems.add((*at, "every"), f"{problem} Use 1d, or a part of a day such as 1h.")
    else:
        return True
    return False


def _steps_fit(size: int, every: int, at: Location, problems: Problems) -> bool:
    if every > size:
        message = f"{spell(every)} is longer than size ({spell(size)}). Are the two swapped?"
        problems.add((*at, "every"), message)
    elif size > every * MAX_PANES:
        enough = next(step for step in _ROUND_STEPS if size <= step * MAX_PANES)
        problems.add(
            (*at, "every"),
            f"{spell(every)} cuts {spell(size)} into {size // every:,} steps, and the limit is "
            f"{MAX_PANES:,}. Use {spell(enough)} or more, or every: event.",
        )
    elif size % every and isinstance(size, Months) == isinstance(every, Months):
        fix = _nearest_multiples(size, every)
        problems.add(
            (*at, "size"), f"{spell(size)} is not a multiple of every ({spell(every)}). {fix}"
        )
    else:
        return True
    return False


def _nearest_multiples(length: int, step: int) -> str:
    below = length - length % step
    lengths = (type(step)(ms) for ms in (below, below + step) if ms)
    return f"Use {' or '.join(map(spell, lengths))}."


def check_over(over: int, windows: Mapping[str, Window], at: Location, problems: Problems) -> None:
    """Every aggregate is computed in every window, so `over` must suit them all."""
    for name, window in windows.items():
        subject = f"window {quoted(name)}"
        whole_pane = window.kind == "tumbling" and over == window.size
        if window.kind not in ("hopping", "event") and not whole_pane:
            message = (
                f"needs hopping or per-event windows, and {subject} is a {window.kind} one. "
                "Remove over, or move that window to another pipeline."
            )
        elif isinstance(over, Months) != isinstance(window.size, Months):
            message = f"it and the size of {subject} must both be in months, or neither."
        elif over > window.size:
            size = spell(window.size)
            message = f"{spell(over)} is longer than {subject}. Use at most {size}."
        elif window.every and over % window.every:
            message = (
                f"{spell(over)} is not a multiple of every ({spell(window.every)}) in {subject}. "
                + _nearest_multiples(over, window.every)
            )
        else:
            continue
        problems.add(at, message)
        return


def check_ago(
    ago: int, over: int | None, windows: Mapping[str, Window], at: Location, problems: Problems
) -> None:
    if over is None:
        problems.add(at, f"needs over, as in {{over: 1h, ago: {spell(ago)}}}.")
        return
    for name, window in windows.items():
        subject = f"window {quoted(name)}"
        if window.max_events or window.panes:
            setting = "panes" if window.panes else "max_events"
            message = f"needs every event, and {subject} has {setting}. Remove one of the two."
        elif isinstance(ago, Months) != isinstance(over, Months):
            message = "it and over must both be in months, or neither."
        elif ago + over > window.size:
            reach = spell(type(ago)(ago + over))
            message = (
                f"with over, it reaches back {reach}, past {subject}. Give that size: {reach}."
            )
        elif window.every and ago % window.every:
            message = (
                f"{spell(ago)} is not a multiple of every ({spell(window.every)}) in {subject}. "
                + _nearest_multiples(ago, window.every)
            )
        else:
            continue
        problems.add(at, message)
        return

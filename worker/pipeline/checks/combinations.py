"""Settings that need, or rule out, one another: `revise`, `rollup`, `follows` and the sink's.

These run on the values that were read, where None stands for one already reported as wrong.
"""

from collections.abc import Callable, Iterator, Mapping

from worker.aggregates.registry import OPS
from worker.base.hints import quoted, suggest
from worker.pipeline.checks.references import Values
from worker.pipeline.checks.windows import MAX_PANES
from worker.pipeline.durations import format_duration as spell
from worker.pipeline.model import Window
from worker.pipeline.yaml.nodes import Location, Problems


class Combinations:
    def __init__(self, values: Values, windows: Mapping[str, Window], problems: Problems) -> None:
        self._values, self._windows, self._add = values, windows, problems.add
        self._sink: Values = values["sink"] or {}
        self._revise = (values.get("time") or {}).get("revise")

    def check(self) -> None:
        self._check_emitting()
        if (self._values["source"] or {}).get("follows"):
            self._check_follows(self._values["source"], self._values.get("time", {}))
        if self._revise:
            self.check_revisions(("time", "revise"))
            self._limit_steps(("time", "revise"), self._revise)
        if self._sink.get("top"):
            self._check_top(self._sink["top"])
        if self._values.get("rollup"):
            self._check_rollup(self._values["rollup"])
        if self._sink.get("include"):
            reason = "copies from a row's own event, so it needs per-event windows"
            self._need(("sink", "include"), reason, lambda window: window.kind == "event")
        for at, op in self._readings():
            self._check_readings(at, op)
        for name, aggregate in (self._values["aggregates"] or {}).items():
            if aggregate and aggregate.get("key") is not None:
                self._check_other_key(("aggregates", name, "key"))

    def check_revisions(self, asked_by: tuple[str, ...]) -> None:
        """For a setting, or a command's option, that has rows written again."""
        self._need_every_row(asked_by, "a revision replaces a row")
        name = ".".join(asked_by)
        if "top" in self._sink:
            problem = "a revision could change the ranks of rows that are already written."
            self._add(("sink", "top"), f"{problem} Remove top, or {name}.")
        for at, op in self._readings():
            self._add(at, f"{op} needs its readings in order. Remove it, or {name}.")

    def _readings(self) -> Iterator[tuple[Location, str]]:
        for name, aggregate in (self._values["aggregates"] or {}).items():
            if aggregate and aggregate["op"] in OPS and OPS[aggregate["op"]].looks_back:
                yield ("aggregates", name, "op"), aggregate["op"]

    def _check_other_key(self, at: Location) -> None:
        reason = "follows each row's own event, so it needs a per-event window"
        self._need(at, reason, lambda window: window.kind == "event")
        if len(self._values["windows"] or ()) > 1:
            fix = "Keep the longest, and give the other spans as each aggregate's over."
            self._add(at, f"needs a pipeline with one window. {fix}")

    def _check_follows(self, source: Values, time: Values | None) -> None:
        at = ("source", "follows")
        if source["follows"] == self._values["name"]:
            self._add(at, "a pipeline can't follow itself. Name the one that writes source.topic.")
        if len(source.get("topic") or ()) > 1:
            self._add(at, "a pipeline has one sink, so source.topic must be just that topic.")
        if time is None or time.get("field", "") is None:
            return
        if time.get("field") not in ("window_start", "window_end"):
            fix = "Write time: {field: window_end}, or window_start."
            self._add(at, f"goes by the bounds of that pipeline's rows. {fix}")
        elif time["field"] in (self._values.get("fields") or ()):
            problem = "source.follows needs this as the row has it."
            self._add(("fields", time["field"]), f"{problem} Give the computed one another name.")
        for setting in ("unit", "format"):
            if time.get(setting) not in (None, "auto", "ms"):
                self._add(("time", setting), f"a row's bounds are milliseconds. Remove {setting}.")

    def _check_emitting(self) -> None:
        sink = self._sink
        for setting, mode, own in (
            ("emit", "transitions", "for"),
            ("on_empty", "fill", "fill_for"),
        ):
            if sink.get(setting) == mode:
                self._need_stepped(("sink", setting))
            elif own in sink and sink.get(setting) is not None:
                self._add(("sink", own), f"needs {setting}: {mode}. Set that, or remove {own}.")
        if sink.get("emit") == "transitions":
            if "when" not in sink:
                fix = "Add one, as in when: errors > 5."
                self._add(("sink", "emit"), f"transitions are those of sink.when. {fix}")
            if sink["on_empty"] == "row":
                problem = "with emit: transitions, a row marked expired already closes an incident."
                self._add(("sink", "on_empty"), f"{problem} Remove on_empty, or use fill.")
        if sink.get("on_empty") == "fill" and "fill_for" not in sink:
            self._add(("sink", "on_empty"), "fill needs an end. Add one, as in fill_for: 1h.")
        if sink.get("fill_for"):
            self._limit_steps(("sink", "fill_for"), sink["fill_for"])

    def _check_top(self, top: Values) -> None:
        self._need_every_row(("sink", "top"), "it ranks all the rows of one end")
        if self._values.get("rollup"):
            problem = "it would rank totals along with their parts."
            self._add(("sink", "top"), f"{problem} Remove top, or rollup.")
        self._check_part(top.get("per") or (), ("sink", "top", "per"))

    def _check_rollup(self, subsets: tuple[tuple[str, ...], ...]) -> None:
        self._need_stepped(("rollup",))
        seen = {frozenset(self._values["key"] or ("",)): "the whole key, which has its rows anyway"}
        if self._values["key"] == ():
            seen = {frozenset(): "the whole key, which has its rows anyway"}
        for index, subset in enumerate(subsets):
            self._check_part(subset, ("rollup", index))
            if frozenset(subset) in seen:
                self._add(("rollup", index), f"this is {seen[frozenset(subset)]}. Remove it.")
            seen.setdefault(frozenset(subset), "listed twice")

    def _check_part(self, names: tuple[str, ...], at: Location) -> None:
        key = self._values["key"]
        for name in names if key is not None else ():
            if name not in key:
                fix = suggest(name, key) if key else "Add it to key."
                self._add(at, f"{quoted(name)} is not a field of the key. {fix}")

    def _check_readings(self, at: Location, op: str) -> None:
        def is_plain(window: Window) -> bool:
            return window.kind != "session" and not (
                window.max_events or window.panes or window.at_once
            )

        reason = (
            f"{op} needs stepped windows, or per-event ones without max_events, panes and at_once"
        )
        self._need(at, reason, is_plain)
        if self._values.get("rollup"):
            problem = f"{op} follows one key's readings, which a roll-up would mix with others'."
            self._add(at, f"{problem} Remove it, or rollup.")

    def _need_every_row(self, at: Location, why: str) -> None:
        self._need_stepped(at)
        for setting, needed in (("emit", "all"), ("on_empty", "nothing")):
            if self._sink.get(setting) not in (needed, None):
                fix = f"Remove sink.{setting}, or {at[-1]}."
                self._add(at, f"needs {setting}: {needed}, because {why}. {fix}")

    def _need_stepped(self, at: Location) -> None:
        reason = "needs tumbling, hopping or cumulative windows"
        self._need(at, reason, lambda window: window.every > 0)

    def _need(self, at: Location, reason: str, suits: Callable[[Window], bool]) -> None:
        for name, window in self._windows.items():
            if not suits(window):
                problem = f"{reason}, and window {quoted(name)} is not one."
                self._add(at, f"{problem} Move that window to another pipeline.")
                return

    def _limit_steps(self, at: Location, span: int) -> None:
        for name, window in self._windows.items():
            if window.every and span > window.every * MAX_PANES:
                steps = f"{span // window.every:,} steps of window {quoted(name)}"
                most = spell(window.every * MAX_PANES)
                problem = f"{spell(span)} is {steps}, and the limit is {MAX_PANES:,}."
                self._add(at, f"{problem} Use at most {most}, or a longer every.")
                return

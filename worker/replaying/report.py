"""What a replay tells its user at the end."""

import re

from worker.base.hints import many
from worker.base.values import shown
from worker.engine.advice.odd_input import follows_hint
from worker.engine.messages import Counts, DeadLetter
from worker.pipeline.durations import format_duration
from worker.pipeline.model import Pipeline

_WRAPPED_EVENTS = re.compile(rb'\s*\{[^\[]*?"(\w{1,80})"\s*:\s*\[\s*\{')


class Losses:
    """For Python's callers: the records and labels that were dead letters."""

    def __init__(self) -> None:
        self.counts = {"label": Counts(), "record": Counts()}
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, is_label: bool, counts: Counts, letters: list[DeadLetter]) -> None:
        what = "label" if is_label else "record"
        self.counts[what].add(counts)
        for letter in letters:
            self._examples.setdefault((what, letter.reason), letter.detail)

    def merge(self, other: "Losses") -> None:
        for what, counts in other.counts.items():
            self.counts[what].add(counts)
        self._examples = other._examples | self._examples

    def lines(self) -> list[str]:
        return [
            f"{many(self.counts[what].dead_letters[reason], what)} could not be used, as {reason}."
            f" The first: {detail}"
            for (what, reason), detail in self._examples.items()
        ]


class ReplayReport:
    def __init__(self, pipeline: Pipeline, is_sorted: bool) -> None:
        self._pipeline, self._is_sorted = pipeline, is_sorted
        self._counts = Counts()
        self._examples: dict[str, DeadLetter] = {}

    def add(self, counts: Counts, letters: list[DeadLetter]) -> None:
        self._counts.add(counts)
        if len(self._examples) < len(self._counts.dead_letters):
            for letter in letters:
                self._examples.setdefault(letter.reason, letter)

    def lines(self, letters_kept: bool, of_rows: bool) -> list[str]:
        counts = self._counts
        dead = counts.dead_letters.total()
        totals = [many(counts.rows.total(), "row")] * of_rows + [many(dead, "dead letter")]
        lines = [f"Read {many(counts.records, 'record')}: {', '.join(totals)}."]
        if self._pipeline.source.is_reshaped:
            lines.append(f"  events counted: {counts.admitted - counts.duplicates:,}")
        for reason, count in counts.dead_letters.most_common():
            first = self._examples[reason]
            place = f"line {first.offset}" + f" of {first.topic}" * bool(first.topic)
            lines.append(f"  {reason}: {count:,} (first on {place}: {first.detail})")
        others = {
            "tombstones and blank lines": counts.skipped,
            **counts.dropped(self._pipeline),
            "rows dropped by sink.when": counts.suppressed,
            **{f"unusable values in {name}": count for name, count in counts.unusable.items()},
            **counts.early_in_words(),
        }
        if any(count > counts.dead_letters["late"] for count in counts.late.values()):
            others |= {f"late for window {name}": count for name, count in counts.late.items()}
        others |= {
            f"stragglers that missed a written row of window {name}, but count in others": count
            for name, count in counts.stragglers.items()
        }
        lines += [f"  {what}: {count:,}" for what, count in others.items() if count]
        lines += self._advice(of_rows)
        if dead and not letters_kept:
            lines.append("--dead-letters FILE keeps each dead letter, with its line and reason.")
        return lines

    def label_lines(self) -> list[str]:
        """If what it has heard is the reading of labels."""
        counts = self._counts
        lines = [f"Read {many(counts.records - counts.skipped, 'label')}."]
        for reason, count in counts.dead_letters.most_common():
            first = self._examples[reason]
            problem = first.detail.partition(". To ")[0]  # its advice is for events
            example = f"first on line {first.offset} of {first.topic}: {problem}"
            lines.append(f"  with no answer, as {reason}: {count:,} ({example})")
        return lines + [f"  {what}: {count:,}" for what, count in counts.early_in_words().items()]

    def _order_advice(self) -> str:
        counts, grace = self._counts, self._pipeline.time.grace
        needs_more = counts.grace_needed > grace
        setting = (
            f"time.grace: {format_duration(counts.grace_needed)} (now {format_duration(grace)})"
        )
        if self._is_sorted:
            live = f"Arriving live in the files' order, they would need {setting}."
            return f"The events were out of order, and all count once sorted. {live}" * needs_more
        if not (counts.late.total() or counts.stragglers.total()):
            return ""
        cure = f"With {setting}, or sorted by time," if needs_more else "Sorted by time,"
        return (
            f"The events are out of order. {cure} none would miss a row."
            " replay sorts them unless it is given --no-sort or --events."
        )

    def _advice(self, of_rows: bool) -> list[str]:
        counts, advice = self._counts, []
        if of_rows and (about_order := self._order_advice()):
            advice.append(about_order + follows_hint(self._pipeline))
        if counts.records - counts.skipped == 1:
            for letter in self._examples.values():
                is_exploded = self._pipeline.source.explode and letter.reason != "too_large"
                wrapped = _WRAPPED_EVENTS.match(letter.value or b"", 0, 2**16)
                if wrapped and not is_exploded:
                    name = wrapped[1].decode()
                    fix = f"set source.explode: {name}, and read their fields as {name}.FIELD"
                    if letter.reason == "too_large":
                        fix = f"pipe it through jq -c '.{name}[]', with - as the file"
                    advice.append(
                        f"The file is one object. If its events are in {shown(name)}, {fix}."
                    )
        return advice

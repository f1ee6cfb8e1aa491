"""Warnings about input that is usable, but probably not what the pipeline's author expects."""

from collections.abc import Callable, Sequence
from typing import Any

from worker.base.hints import listed, quoted
from worker.base.values import Unusable
from worker.engine.advice import absent_values
from worker.events.shaping.shape import Origin, Shape, in_order
from worker.events.unlikely_times import odd_time_warning
from worker.expressions.terms import Probe
from worker.pipeline.checks.names import misread_names, name_warnings
from worker.pipeline.durations import format_duration
from worker.pipeline.model import REVISED, Pipeline

# A value counts as never appearing after this many records, or this long after the first.
RECORDS_TO_WATCH = 1000
WATCH_FOR = 60_000
_PATHS_FROM_EVERY = 50


def follows_hint(pipeline: Pipeline) -> str:
    """To end a message about late events, if they look like another pipeline's rows."""
    if pipeline.source.follows or pipeline.time.field not in ("window_start", "window_end"):
        return ""
    return (
        " If the source is another pipeline's sink, name it in source.follows: no row is then late."
    )


class Advice:
    """Shared by a pipeline's tasks, so that each warning is given once."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._explode = shape, shape.pipeline.source.explode
        said = {*misread_names(shape.pipeline), *([REVISED] if shape.revised else ())}
        self._unseen = [x for x in shape.origins if x.term is None and x.path not in said]
        self._doubted = [each for each in shape.watched() if each.term is not None]
        self._explained: set[Origin] = set()  # what is null because of these needs no warning
        self._samples: dict[Origin, Any] = {}
        self._paths = absent_values.SeenPaths(shape.pipeline)
        self._records = self._odd_times = 0
        self._conclude_at: int | None = None
        self._given: set[str] = set()
        self.topics: dict[str, str] = {}  # of the warnings that are given once for a topic
        self._columns, self._not_finite = shape.pipeline.columns, set[str]()
        self._told = ""
        self._unlocated: list[str] = []
        self.names_records = False  # in a file, offsets would mean nothing to the user
        self._warnings = list(name_warnings(shape.pipeline))

    def keep_to(self, names: Sequence[str]) -> None:
        """For labels, which rightly lack most of an event's fields."""
        self._unseen = [each for each in self._unseen if each.path in names]
        self._doubted, self._warnings = [], []

    def take(self) -> list[str]:
        self.locate(None)
        self._report_nulls(RECORDS_TO_WATCH)
        warnings, self._warnings = self._warnings, []
        return warnings

    def warn(self, topic: str, warning: str) -> None:
        if self._is_first(topic, warning):
            self._warnings.append(warning)

    def warn_of_record(self, topic: str, warning: str) -> None:
        """Of the one in hand, which `locate` will name."""
        if self._is_first(topic, warning):
            self._unlocated.append(warning)
            self._shape.scope.has_news = True

    def _is_first(self, topic: str, warning: str) -> bool:
        if topic in self._given:
            return False
        self._given.add(topic)
        self.topics[warning] = topic
        return True

    def locate(self, record: tuple[str, int, int] | None) -> None:
        """Hears the topic, partition and offset of the record just taken, if it was one."""
        self._report_findings()
        where = ""
        if record and self.names_records:
            where = " The first is at offset {2} of {0} partition {1}.".format(*record)
        self._warnings += (warning + where for warning in self._unlocated)
        self._unlocated, self._shape.scope.has_news = [], False

    def tell(self, warning: str) -> None:
        """Of something that may happen again, but that many tasks notice together."""
        if warning != self._told:
            self._told = warning
            self._warnings.append(warning)

    def watch(self, values: Sequence[Any] | None, now: int, paths: Callable[[], list[str]]) -> bool:
        """Notes what an event has, or that a record gave none. False once it has seen enough."""
        if not self._records:
            self._conclude_at = now + WATCH_FOR
        if self._records % _PATHS_FROM_EVERY == 0:
            self._paths.add(paths())
        if values is not None:
            found = ((each, values[each.cell.position]) for each in self._unseen)
            self._samples |= {each: value for each, value in found if value is not None}
            self._unseen = [each for each in self._unseen if each not in self._samples]
            self._explode = None
        self._records += 1
        if self._records >= RECORDS_TO_WATCH:
            self._report_unseen()
        return bool(self._unseen or self._explode)

    def tick(self, now: int) -> None:
        if self._conclude_at is not None and now >= self._conclude_at:
            self.conclude()

    def conclude(self) -> None:
        self._conclude_at = None
        self.locate(None)
        if self._records:
            self._report_unseen()
            self._report_nulls(1)

    def unusable(
        self, names: Sequence[str], field: str | None, problem: Unusable, part: str = ""
    ) -> None:
        """`names` are those of aggregates, or the place of an expression that has this `part`."""
        if (topic := f"unusable {names[0]} {part}") not in self._given:
            fate = "Such values are skipped and counted as unusable."
            hint = absent_values.number_hint(field, problem.value) if field else ""
            where = f"{', '.join(names)}:{part and f' in {part},'}"
            self.warn_of_record(topic, f"{where} {problem}. {fate}{hint}")

    def nan(self, names: Sequence[str], field: str) -> None:
        """For aggregates that read the field as a number."""
        if names[0] not in self._not_finite:
            self._not_finite.update(names)
            self._warnings.append(
                f"{', '.join(names)}: {self._traced(field)} is NaN, which makes a sum or the like"
                " null for as long as the window holds it. Such values are counted as unusable."
                " To leave them out, set nan: skip."
            )

    def not_finite(self, position: int, value: float) -> None:
        """Of a row's column. It needs no warning if what it is made from has had one."""
        pipeline, column = self._shape.pipeline, self._columns[position]
        if column in self._not_finite:
            return
        self._not_finite.add(column)
        kind = "NaN" if value != value else "infinite"
        warning = f"{column} is written as null where it is {kind}."
        if column in pipeline.derive:
            if not self._not_finite.isdisjoint(pipeline.derive[column].fields):
                return
        elif column in pipeline.aggregates:
            fields = " or ".join(map(self._traced, pipeline.aggregates[column].fields))
            warning += f" Look in {fields} for a NaN, an infinity or a huge number."
            warning += " nan: skip leaves out the first two."
        self.warn(f"not finite {column}", warning)

    def lost_step(self, name: str, is_certain: bool) -> None:
        """`is_certain` if the key is known to have had an earlier reading."""
        lookback = format_duration(int(self._shape.pipeline.aggregates[name].options["lookback"]))
        if is_certain:
            cause = f"the key's reading before the window was older than lookback ({lookback})"
            cure = "A longer lookback keeps such steps."
        else:
            cause = "the state does not go back to the key's reading before it, if there was one"
            cure = f"This follows a changed file or a rebuild, and ends within {lookback}."
        self.warn(
            f"lost step {name} {is_certain}",
            f"{name}: a row lacks the step up to a reading, because {cause}."
            f" Such readings are counted as unusable. {cure}",
        )

    def odd_time(self, value: Any) -> bool:
        """Hears of a time in an unlikely year. False once there is no use in hearing of more."""
        self._odd_times += 1
        if self._odd_times > RECORDS_TO_WATCH or "time" in self._given:
            return False
        if warning := odd_time_warning(self._shape.time, value):
            self.warn_of_record("time", warning)
        return True

    def _traced(self, field: str) -> str:
        """Its name and, if it is computed, those of the event's own fields that go into it."""
        origin = self._shape.computed.get(field)
        paths = [each.path for each in in_order([origin] if origin else []) if each.path]
        sources = listed(map(quoted, sorted(paths)))
        return f"{quoted(field)} (made from {sources})" if paths else quoted(field)

    def _report_findings(self) -> None:
        """Of the values that expressions could not use, or may have misread."""
        problems, doubts = self._shape.scope.take_findings()
        for (place, part, field), problem in problems.items():
            reads_events = not place.startswith(("derive.", "sink."))
            self.unusable([place], field if reads_events else None, problem, part)
            self._explained.update(each for each in self._doubted if each.name == place)
        for (operand, kind), warning in doubts.items():
            self.warn_of_record(f"doubt {operand} {kind}", f"{operand.place}: {warning}")

    def _report_unseen(self) -> None:
        are_events = self._shape.pipeline.source.is_reshaped and not self._explode
        first = f"the first {self._records:,} {'events' if are_events else 'records'}"
        if self._explode:
            warning = (
                f"source.explode: {quoted(self._explode)} is empty or missing in all of {first}."
            )
            nearest = "" if self._explode in self._paths else self._paths.nearest(self._explode)
            self._warnings.append(warning + nearest)
        for origin in () if self._explode else self._unseen:
            if origin.fact:
                self._warnings.append(
                    absent_values.unseen_fact(origin.fact, self._records, self._paths)
                )
            elif origin.path and origin.path not in self._paths:
                why = self._paths.why_unseen(origin.path)
                warning = f"the field {quoted(origin.path)} is in none of {first}.{why}"
                # Both halves of user-agent have the one cure.
                self.warn(why if " in an expression" in why else warning, warning)
            else:
                continue
            self._explained.add(origin)
        self._unseen, self._explode = [], None

    def _report_nulls(self, least: int) -> None:
        """Of what has been null at least so many times, and never anything else."""
        self._doubted = [each for each in self._doubted if not self._settles(each, least)]

    def _settles(self, origin: Origin, least: int) -> bool:
        """Gives whether the origin has had its warning, or will never need one."""
        is_explained = not self._explained.isdisjoint([origin, *origin.needs])
        own = [origin.term] if isinstance(origin.term, Probe) else []
        barren = [each for each in origin.searches if each.result.first is None]
        for search in barren:
            if search.result.misses >= least:
                if search.argument.first is not None or not is_explained:
                    tables = self._shape.scope.tables
                    warning = absent_values.fruitless(origin, search, tables, self._paths)
                    self._warnings += [warning] if warning else []
                self._explained.add(origin)
                return True
        for probe in own:
            if probe.first is None and probe.misses >= least:
                if not is_explained:
                    inputs = self._inputs(origin)
                    self._warnings.append(absent_values.always_null(origin, probe.misses, inputs))
                self._explained.add(origin)
                return True
        return not barren and all(probe.first is not None for probe in own)

    def sample(self, origin: Origin) -> Any:
        """One of its first values, or None."""
        return origin.term.first if isinstance(origin.term, Probe) else self._samples.get(origin)

    def _inputs(self, origin: Origin) -> dict[str, Any]:
        inputs = {need.name.removeprefix("fields."): self.sample(need) for need in origin.needs}
        return {name: value for name, value in inputs.items() if value is not None}

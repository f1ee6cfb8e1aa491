"""A pipeline file, its text or a dict, to the frozen model. A ConfigError lists all problems."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from worker.aggregates.custom import load_custom
from worker.aggregates.registry import OPS
from worker.base.errors import ConfigError
from worker.pipeline import model
from worker.pipeline.checks.clients import PropertyCheck
from worker.pipeline.checks.combinations import Combinations
from worker.pipeline.checks.oauth import check_oauth
from worker.pipeline.checks.references import Values, check_references
from worker.pipeline.checks.scalars import NEVER
from worker.pipeline.checks.schema import PIPELINE
from worker.pipeline.checks.shaping import check_shaping
from worker.pipeline.checks.windows import check_ago, check_over, resolve_window
from worker.pipeline.fingerprint import fingerprint_of
from worker.pipeline.yaml.document import parse_yaml, read_text
from worker.pipeline.yaml.nodes import Node, Problems, from_python

# Tries out a user's aggregate, and says what is wrong with it, if anything.
AggregateCheck = Callable[[Any], str | None]


def load_pipeline(
    path: str | PathLike[str],
    *,
    check_property: PropertyCheck | None = None,
    check_aggregate: AggregateCheck | None = None,
    revised_by: str | None = None,
) -> model.Pipeline:
    """The checks are optional extras, whose findings are reported with the rest.

    `revised_by` is a command's option that will have rows written again.
    """
    path = Path(path)
    problems = Problems(str(path))
    values = _read(parse_yaml(read_text(path, problems), problems), problems)
    for name, value in (values.get("kafka") or {}).items():
        if check_property and (finding := check_property(name, value)):
            problems.add(("kafka", name), finding)
    return _resolve(values, path.absolute().parent, problems, check_aggregate, revised_by)


def load_pipelines(
    paths: Iterable[Path], check_property: PropertyCheck | None = None
) -> list[model.Pipeline]:
    """Reports the problems of all the files together."""
    pipelines, problems = [], []
    for path in paths:
        try:
            pipelines.append(load_pipeline(path, check_property=check_property))
        except ConfigError as error:
            problems.append(str(error))
    if problems:
        raise ConfigError("\n".join(problems))
    return pipelines


def parse_pipeline(
    source: str | Mapping[str, Any], *, folder: Path | None = None
) -> model.Pipeline:
    problems = Problems("pipeline")
    root = (
        parse_yaml(source, problems) if isinstance(source, str) else from_python(source, problems)
    )
    return _resolve(_read(root, problems), folder, problems, None)


def _read(root: Node, problems: Problems) -> Values:
    if not isinstance(root.value, dict) or root.value.keys().isdisjoint(PIPELINE.settings):
        required = ", ".join(name for name, s in PIPELINE.settings.items() if s.required)
        what = "this is not a pipeline" if root.value else "the pipeline is empty"
        problems.stop(root.line, f"{what}. A pipeline is a YAML mapping with {required}.")
    problems.root = root
    return PIPELINE.read(root, (), problems) or {}


def _resolve(
    values: Values,
    folder: Path | None,
    problems: Problems,
    check: AggregateCheck | None,
    revised_by: str | None = None,
) -> model.Pipeline:
    windows = {}
    for name, settings in (values["windows"] or {}).items():
        if window := resolve_window(settings, ("windows", name), problems):
            windows[name] = window
    for name, settings in (values["aggregates"] or {}).items():
        if settings and settings.get("over"):
            check_over(settings["over"], windows, ("aggregates", name, "over"), problems)
        if settings and settings.get("ago") and settings.get("over", 0) is not None:
            at = "aggregates", name, "ago"
            check_ago(settings["ago"], settings.get("over"), windows, at, problems)
        if settings and settings.get("key") is not None:
            is_own = set(settings["key"]) == set(values["key"] or ()) and values["key"] is not None
            settings["key"] = None if is_own else tuple(sorted(settings["key"]))
        if settings and (finding := _try_custom(settings, folder, check, "rollup" in values)):
            problems.add(("aggregates", name, "op"), finding)
    if oauth := values.get("oauth"):
        check_oauth(oauth, values.get("kafka") or {}, folder, problems)
    check_references(values, problems)
    check_shaping(values, folder, problems)
    combinations = Combinations(values, windows, problems)
    combinations.check()
    if revised_by:
        combinations.check_revisions((revised_by,))
    problems.check()

    source, time = values["source"], values.get("time", {})
    if time.get("idle") == NEVER:
        time["idle"] = None
    if "follows" in source:
        time |= {"unit": "ms", "grace": 0}
    if "dedupe" in source:
        source["dedupe"] = model.Dedupe(**source["dedupe"])
    if isinstance(source.get("explode"), dict):
        source |= {"explode": source["explode"]["entries"], "by_entry": True}
    tables = values.get("tables", {})
    resolved: Values = {
        "tables": {name: model.LookupTable(**each) for name, each in tables.items()},
        "source": model.Source(topics=source.pop("topic"), **source),
        "time": model.Time(**time),
        "windows": windows,
        "aggregates": {name: _aggregate(each) for name, each in values["aggregates"].items()},
        "sink": _sink(values["sink"]),
        "export": model.Export(**values["export"]) if "export" in values else None,
        "enrich": model.Enrich(**values["enrich"]) if "enrich" in values else None,
    }
    fingerprint = fingerprint_of(problems.root)
    return model.Pipeline(**(values | resolved), folder=folder, fingerprint=fingerprint)


def _try_custom(
    settings: Values, folder: Path | None, check: AggregateCheck | None, is_rolled_up: bool
) -> str | None:
    op, args = settings["op"], settings.get("args", {})
    if op is None or op in OPS or args is None:
        return None
    try:
        custom = load_custom(op, args, folder, field=settings["field"])
    except ConfigError as error:
        return str(error)
    if is_rolled_up and not custom.commutative:
        problem = "a roll-up combines keys in no order, so it needs a commutative aggregate."
        return f"{problem} If order does not matter to this one, give it commutative = True."
    return check(custom) if check else None


def _sink(settings: Values) -> model.Sink:
    top = model.Top(**settings.pop("top")) if "top" in settings else None
    return model.Sink(hold_for=settings.pop("for", 0), top=top, **settings)


def _aggregate(settings: Values) -> model.Aggregate:
    if settings["op"] in OPS:
        known = OPS[settings["op"]].options
        options = {name: settings.pop(name, option.default) for name, option in known.items()}
    else:
        options = settings.pop("args", {})
    return model.Aggregate(options=options, **settings)

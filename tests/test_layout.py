"""The shape of `worker/`: imports point one way, in no circle, and a class name has one meaning."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Under each parent, a package may import only those that follow it.
ORDERS = {
    "worker": """cli demo serving kafka replaying memory monitoring engine events windows state
        sliding pipeline expressions aggregates words base""",
    "worker.kafka": "run group admin restore client",
    "worker.engine": "previews shuffle tasks changing intake rows plan advice",
    "worker.events": "shaping framed avro protobuf json registry scanning",
    "worker.windows": "stepped per_event time",
    "worker.state": "store log",
}


def folder_of(package):
    return ROOT.joinpath(*package.split("."))


def nodes(package):
    """Every syntax node of the package's source, with its file."""
    for path in sorted(folder_of(package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield path.relative_to(ROOT), node


def imported(path, node):
    """The full names that a statement imports, also through Cython's `cimports`."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = path.parts[: -node.level] if node.level else ()
        names = [".".join(filter(None, [*base, node.module, each.name])) for each in node.names]
    return [name.removeprefix("cython.cimports.") for name in names]


@pytest.mark.parametrize("parent", ORDERS)
def test_every_package_has_a_place_in_the_order(parent):
    packages = {path.parent.name for path in folder_of(parent).glob("*/*.py")}
    assert packages
    assert packages == set(ORDERS[parent].split())


@pytest.mark.parametrize("parent", ORDERS)
def test_imports_point_down(parent):
    order, upward = ORDERS[parent].split(), []
    for rank, package in enumerate(order):
        above = tuple(f"{parent}.{each}." for each in order[:rank])
        for path, node in nodes(f"{parent}.{package}"):
            wrong = [name for name in imported(path, node) if f"{name}.".startswith(above)]
            upward += [f"{path}:{node.lineno} imports {name}" for name in wrong]
    assert not upward, "\n".join(upward)


def test_imports_make_no_circle():
    """Imports inside functions count too."""
    needs = defaultdict(set)
    for path, node in nodes("worker"):
        for name in imported(path, node):
            while name.startswith("worker."):
                files = folder_of(name).with_suffix(".py"), folder_of(name) / "__init__.py"
                if found := [file.relative_to(ROOT) for file in files if file.exists()]:
                    needs[path].add(found[0])
                    break
                name = name.rpartition(".")[0]
    assert len(needs) > 100
    TopologicalSorter(needs).prepare()  # its CycleError names the files


def test_no_class_name_is_defined_twice():
    homes = defaultdict(list)
    for path, node in nodes("worker"):
        if isinstance(node, ast.ClassDef):
            homes[node.name].append(str(path))
    twice = [f"{name}: {', '.join(paths)}" for name, paths in homes.items() if len(paths) > 1]
    assert not twice, "\n".join(twice)

"""The build's declarations say what the source does, and its copy differs by them alone."""

import runpy
from pathlib import Path

import pytest

declare = runpy.run_path(str(Path(__file__).parents[2] / "tools/declare.py"))["declare"]

BASE = """\
first = "a statement, and no docstring"
SIZE: Final = 2**40 - 1
PLAIN = 3

@cython.cclass
class Base:
    count: i64
    names: list[str]
    other: Base | None
    at: Block
    _hidden: Any

    @final
    @cython.cfunc
    def weigh(self, ratio: float, anything: Mapping[str, int]) -> i64:
        return 1

    @cython.ccall
    def act(self) -> None:
        pass

    def ordinary(self) -> None:
        pass
"""
USER = """\
from pkg.base import (
    PLAIN,
    SIZE,
    Base,
)
from pkg.word import put
from elsewhere import SIZE as OTHER
LARGER: Final = SIZE + 1

@cython.final
@cython.cclass
class User(Base):
    bases: list[Base]
"""


@pytest.fixture(scope="module")
def files():
    found = declare({Path("pkg/base.py"): BASE, Path("pkg/user.py"): USER}, {"pkg.word"})
    return {path.name: text.splitlines() for path, text in found.items()}


def test_declarations(files):
    assert [" ".join(line.split()) for line in files["base.pxd"]] == [
        "cimport cython",
        "cdef extern from *:",
        f'const long long SIZE "({2**40 - 1}LL)"',
        "cdef class Base:",
        "pass",
        "cdef public long long count",
        "cdef public list[str] names",
        "cdef public Base other",
        "cdef Block at",
        "cdef object _hidden",
        "@cython.final",
        "cdef long long weigh(self, double ratio, object anything) except? 0x7FFFFFFFFFFFFFFF",
        "cpdef object act(self)",
    ]


def test_what_c_knows_is_imported_there_and_the_rest_in_python(files):
    assert files["user.pxd"][1:3] == [
        "from pkg.base cimport SIZE, Base",
        "from pkg.word cimport put",
    ]
    assert f'    const long long LARGER "({2**40}LL)"' in files["user.pxd"]
    imports = [line for line in files["user.py"] if "import" in line]
    assert imports == ["from pkg.base import PLAIN", "from elsewhere import SIZE as OTHER"]


def test_every_other_line_keeps_its_text_and_its_number(files):
    lines = list(zip(BASE.splitlines(), files["base.py"], strict=True))
    assert all(copy in (line, "") for line, copy in lines)
    gone = [line.split()[0] for line, copy in lines if copy != line]
    attributes = ["count:", "names:", "other:", "at:", "_hidden:"]
    assert gone == ["SIZE:", *attributes, "@final", "@cython.cfunc", "@cython.ccall"]


def test_python_can_not_set_the_attributes_of_an_aggregate():
    found = declare({Path("worker/aggregates/base.py"): BASE}, set())
    assert "cdef readonly long long count" in found[Path("worker/aggregates/base.pxd")]

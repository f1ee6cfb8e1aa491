"""Compiles each module of worker/ that imports cython. With no C compiler they run interpreted."""

import os
import re
import runpy
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

STAGE = Path("build/cython")
DIRECTIVES = {
    "language_level": 3,
    "nonecheck": True,
    "auto_pickle": False,
    "infer_types": True,
    "wraparound": False,
}
# Fused multiply-add would make compiled floats differ from interpreted ones.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-fno-plt", "-g0", "-fwrapv", "-ffp-contract=off"]
MARK = re.compile(r"^import cython\b", re.MULTILINE)
CONSTANTS = Path("worker/times.py")
WORDS = "worker.words.word"
JOBS = os.cpu_count() or 1


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that it is not compiled again."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def compiled_sources() -> dict[Path, str]:
    texts = {path: path.read_text("utf-8") for path in sorted(Path("worker").rglob("*.py"))}
    return {path: text for path, text in texts.items() if MARK.search(text)}


def stage(sources: dict[Path, str]) -> None:
    for marker in Path("worker").rglob("__init__.py"):
        write(STAGE / marker, "")
    for suffix in (".pxd", ".h"):
        path = Path(*WORDS.split(".")).with_suffix(suffix)
        write(STAGE / path, path.read_text("utf-8"))
    declare = runpy.run_path("tools/declare.py")["declare"]
    for path, text in declare(sources | {CONSTANTS: CONSTANTS.read_text()}, {WORDS}).items():
        write(STAGE / path, text)


class Build(build_ext):
    """All modules are compiled or none is: a compiled class can't extend an interpreted one."""

    def run(self) -> None:
        if not self.has_compiler():
            self.warn("no working C compiler and Python headers: twostack will run interpreted")
            self.extensions = []
            return
        stage(SOURCES)
        root = Path.cwd()
        os.chdir(STAGE)  # so that tracebacks name worker/..., and not the staged copy
        try:
            cythonize(list(map(str, SOURCES)), compiler_directives=DIRECTIVES, nthreads=JOBS)
        finally:
            os.chdir(root)
        self.parallel = JOBS
        super().run()

    def has_compiler(self) -> bool:
        write(STAGE / "probe.c", "#include <Python.h>\nvoid PyInit_probe(void) {}\n")
        probe = build_ext(self.distribution)
        probe.ensure_finalized()
        probe.extensions = [Extension("probe", [str(STAGE / "probe.c")])]
        probe.extensions[0]._needs_stub = probe.extensions[0]._links_to_dynamic = False
        probe.build_lib, probe.inplace, probe.editable_mode = "build/probe", False, False
        probe.force = True
        try:
            probe.run()
        except (BaseError, CCompilerError, OSError):
            return False
        return True


SOURCES = {} if os.environ.get("TWOSTACK_COMPILE") == "0" else compiled_sources()

if __name__ == "__main__":
    setup(
        cmdclass={"build_ext": Build},
        ext_modules=[
            Extension(
                ".".join(path.with_suffix("").parts),
                [str(STAGE / path.with_suffix(".c"))],
                include_dirs=[str(STAGE)],
                depends=[str(STAGE / "worker/words/word.h")],
                extra_compile_args=FLAGS,
            )
            for path in SOURCES
        ],
    )

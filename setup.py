"""Compiles each module of worker/ that imports cython. With no C compiler they run interpreted."""

import os
import re
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Errors import CompileError
from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

DEPENDENCIES = [
    "aiohttp>=3.12",
    "aiokafka>=0.15,<0.16",  # its classes for requests change between releases
    "confluent-kafka>=2.13.2",
    "cramjam>=2.15.1",
    "google-crc32c>=1.9.1",
    "google-re2>=1.1",
    "msgspec>=0.21",
    "nanoarrow>=0.10",
    "prometheus-client>=0.20",
    "PyYAML>=6",
    "rich>=13.7",
    "typer>=0.16",
    "tzdata>=2026.6",
    "xxhash>=3.4",
]
# Interpreted, the hot modules import it for its decorators.
CYTHON = "Cython>=3.3.1"
STAGE = Path("build/cython")
DIRECTIVES = {
    "language_level": 3,
    "nonecheck": True,
    "auto_pickle": False,
    "infer_types": True,
    "wraparound": False,
}
# Fused multiply-add would make compiled floats differ from interpreted ones.
FLAGS = [] if sys.platform == "win32" else ["-fno-plt", "-fwrapv", "-ffp-contract=off"]
# The sanitizers need a quicker build, and lines for their reports.
if FLAGS and "-fsanitize" not in os.environ.get("CFLAGS", ""):
    FLAGS += ["-O3", "-g0"]
MARK = re.compile(r"^import cython\b", re.MULTILINE)
CONSTANTS = Path("worker/base/time_bounds.py")
# A module with a .pxd of its own has two forms: Python, and a C header for compiled modules.
DECLARATIONS = sorted(Path("worker").rglob("*.pxd"))
HEADERS = sorted(Path("worker").rglob("*.h"))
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
    for path in DECLARATIONS + HEADERS:
        write(STAGE / path, path.read_text("utf-8"))
    declare = runpy.run_path("tools/declare.py")["declare"]
    handwritten = {".".join(path.with_suffix("").parts) for path in DECLARATIONS}
    for path, text in declare(sources | {CONSTANTS: CONSTANTS.read_text()}, handwritten).items():
        write(STAGE / path, text)


def has_compiler() -> bool:
    write(STAGE / "probe.c", "#include <Python.h>\nvoid PyInit_probe(void) {}\n")
    probe = build_ext(Distribution({"ext_modules": [Extension("probe", [str(STAGE / "probe.c")])]}))
    probe.build_lib, probe.force = "build/probe", True
    probe.ensure_finalized()
    try:
        probe.run()
    except (BaseError, CCompilerError, OSError):
        print(
            "no working C compiler and Python headers: twostack will run interpreted",
            file=sys.stderr,
        )
        return False
    return True


class Build(build_ext):
    """Translates each module to C and compiles that. Only progress and problems are shown."""

    def run(self) -> None:
        stage(SOURCES)
        progress = runpy.run_path("tools/progress.py")["Progress"]
        with progress("Translating to C") as self.progress:
            self.translate()
        self.parallel, self.compiled = JOBS, []
        with progress(f"Compiling 0 of {len(self.extensions)}") as self.progress:
            super().run()

    def translate(self) -> None:
        translate_one = partial(cythonize, compiler_directives=DIRECTIVES, quiet=True)
        # From there, tracebacks name worker/..., and not the staged copy.
        with chdir(STAGE), ProcessPoolExecutor(JOBS) as pool:
            try:
                for done, _ in enumerate(pool.map(translate_one, map(str, SOURCES)), 1):
                    self.progress.text = f"Translating {done} of {len(SOURCES)} to C"
            except CompileError as error:  # Cython has shown the line and the reason
                sys.exit(f"error: can't translate {error}")

    def build_extension(self, ext: Extension) -> None:
        super().build_extension(ext)
        self.compiled.append(ext)
        self.progress.text = f"Compiling {len(self.compiled)} of {len(self.extensions)}"


if __name__ == "__main__":
    # All modules are compiled or none is: a compiled class can't extend an interpreted one.
    compiles = os.environ.get("TWOSTACK_COMPILE") != "0" and has_compiler()
    SOURCES = compiled_sources() if compiles else {}
    setup(
        install_requires=DEPENDENCIES if compiles else [*DEPENDENCIES, CYTHON],
        cmdclass={"build_ext": Build},
        ext_modules=[
            Extension(
                ".".join(path.with_suffix("").parts),
                [str(STAGE / path.with_suffix(".c"))],
                include_dirs=[str(STAGE)],
                depends=[str(STAGE / header) for header in HEADERS],
                extra_compile_args=FLAGS,
            )
            for path in SOURCES
        ],
    )

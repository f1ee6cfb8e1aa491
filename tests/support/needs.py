"""What a test does when a program that it needs is not on the machine."""

import os
import shutil
from typing import NoReturn

import pytest

REQUIRE = "TWOSTACK_REQUIRE_TOOLS"


def missing(reason: str) -> NoReturn:
    """Skip loudly, or fail where nothing may be skipped (`.ci/run` sets the variable)."""
    if os.environ.get(REQUIRE):
        pytest.fail(f"{reason} ({REQUIRE} is set, so this is a failure)", pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")


def program(name: str, hint: str = "") -> str:
    """The path of a program on PATH. `hint` says how to install it."""
    return shutil.which(name) or missing(f"{name} is not on PATH. {hint}".strip())

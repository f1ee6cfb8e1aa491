"""Finds a user's own code, named as `package.module:name`, beside the pipeline or installed."""

import importlib
import sys
from pathlib import Path
from typing import Any

from worker.base.errors import ConfigError
from worker.base.values import literal

REFERENCE = r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*"


def find(reference: str, folder: Path | None) -> Any:
    """Imports the module, and calls nothing in it."""
    module_name, _, attribute = reference.partition(":")
    if folder is not None and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        fix = "Put its .py file beside the pipeline, or install its package."
        if module_name.endswith(".py"):
            fix = "Write the module's name without .py."
        raise ConfigError(
            f"can't import {literal(module_name)}: {literal(error, 300)}. {fix}"
        ) from error
    _refuse_shadowed(module, module_name, folder)
    if not hasattr(module, attribute):
        raise ConfigError(f"{module_name} has no {literal(attribute)}.")
    return getattr(module, attribute)


def _refuse_shadowed(module: Any, name: str, folder: Path | None) -> None:
    """Python keeps one module of a name, so a second file of that name would be passed over."""
    wanted = folder and folder.joinpath(*name.split(".")).with_suffix(".py")
    loaded = getattr(module, "__file__", None)
    if wanted and wanted.is_file() and loaded:
        if Path(loaded).is_file() and Path(loaded).read_bytes() == wanted.read_bytes():
            return
        raise ConfigError(f"the name {name} is taken by {loaded}. Rename {wanted}.")

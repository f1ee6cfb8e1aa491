"""Which release this installation is, and whether it runs compiled."""

from importlib import metadata

import cython

COMPILED: bool = cython.compiled


def release() -> str:
    try:
        return metadata.version("twostack-worker")
    except metadata.PackageNotFoundError:  # run from its source, without being installed
        return "unknown"

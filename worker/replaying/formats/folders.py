"""The files that a path stands for, and the columns that their folders' names give."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from worker.base.errors import ConfigError

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Such a table's folder also holds files that have been replaced or deleted.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def files_at(path: str) -> list[str]:
    """Of a file, a folder or a glob, in the order of their names."""
    if path == "-" or (os.path.lexists(path) and not os.path.isdir(path)):
        return [path]
    if os.path.isdir(path):
        found = list(_files_in(path))
    elif glob.escape(path) == path:
        raise ConfigError(f"{path}: can't read the file: No such file or directory.")
    else:
        fixed = next(at for at, x in enumerate(PurePath(path).parts) if glob.escape(x) != x)
        matches = sorted(glob.glob(path, recursive=True))
        wanted = (x for x in matches if not any(map(_is_hidden, PurePath(x).parts[fixed:])))
        found = list(dict.fromkeys(os.path.normpath(x) for x in _with_folders(wanted)))
        for folder in {parent for x in found for parent in PurePath(x).parents}:
            _refuse_table(str(folder))
    if not found:
        raise ConfigError(f"{path}: found no files. Names that start with _ or . are skipped.")
    return found


def folder_columns(path: str) -> dict[str, Any]:
    """From Hive's `name=value` folders."""
    columns = {}
    for name, mark, value in (part.partition("=") for part in PurePath(path).parent.parts):
        if name and mark:
            text = unquote(value)
            is_whole = _INTEGER.fullmatch(text)
            columns[unquote(name)] = None if text == _HIVE_NULL else int(text) if is_whole else text
    return columns


def _with_folders(paths: Iterator[str]) -> Iterator[str]:
    for path in paths:
        yield from _files_in(path) if os.path.isdir(path) else [path]


def _refuse_table(folder: str) -> None:
    for pattern, kind in _TABLE_LOGS.items():
        if glob.glob(os.path.join(glob.escape(folder), pattern)):
            raise ConfigError(
                f"{folder} is a table in {kind}'s format, so its files may hold rows that have been"
                " replaced. Export it as Parquet, or give it to worker.replay as a table."
            )


def _files_in(folder: str) -> Iterator[str]:
    _refuse_table(folder)
    try:
        names = sorted(name for name in os.listdir(folder) if not _is_hidden(name))
    except OSError as error:
        raise ConfigError(f"{folder}: can't read the folder: {error.strerror}.") from None
    return _with_folders(os.path.join(folder, name) for name in names)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)

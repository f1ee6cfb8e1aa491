"""DuckDB, which reads and writes Parquet."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from worker.base.errors import ConfigError, TwostackError

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # or it would spill into the working folder
    "threads": 1,
}


@contextmanager
def database(failure: type[TwostackError], doing: str) -> Iterator[Any]:
    try:
        import duckdb
    except ImportError:
        raise ConfigError("Parquet needs DuckDB: pip install 'twostack-worker[parquet]'") from None
    with _database(duckdb, os.getpid()).cursor() as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.Error as error:
            raise failure(f"{doing}: {str(error).splitlines()[0].rstrip('.')}.") from None
        except RuntimeError as error:
            raise error.__cause__ or error from None  # it wraps an interrupt


@cache
def _database(duckdb: Any, process: int) -> Any:
    """Opening one takes longer than reading a small file does."""
    return duckdb.connect(config=_SETTINGS)


def sql_name(column: str) -> str:
    return '"{}"'.format(column.replace('"', '""'))


def sql_text(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def exact_path(path: str) -> str:
    """DuckDB reads a path as a pattern, or as a URL."""
    return sql_text(glob.escape(os.path.abspath(path)))

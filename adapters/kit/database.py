"""Read-only access to an agent's SQLite database, write-ahead log included, while the agent holds it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from adapters.kit.records import UnusableError

if TYPE_CHECKING:
    from adapters.kit.log_file import LogFile

T = TypeVar("T")
_WAIT_SECONDS = 1
_NEEDS_COPY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR)


class Database:
    def __init__(self, connection: sqlite3.Connection, file: "LogFile") -> None:
        self._connection = connection
        self._file = file

    def columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""
        return {name for (name,) in self._connection.execute("select name from pragma_table_info(?)", (table,))}

    def rows(self, query: str, shape: type[T]) -> Iterator[T]:
        """Each row as `shape`, by column name. A row that does not fit is counted as skipped."""
        cursor = self._connection.execute(query)
        names = [column[0] for column in cursor.description]
        for values in cursor:
            if (row := self._file.convert(dict(zip(names, values, strict=True)), shape)) is not None:
                yield row


@contextmanager
def open_database(path: Path, file: "LogFile") -> Iterator[Database]:
    try:
        with ExitStack() as stack:
            try:
                connection = _connect(path, stack)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _NEEDS_COPY:
                    raise
                # SQLite cannot read a WAL without its sidecar files, nor a database that is locked exclusively.
                connection = _connect(_copy(path, stack), stack)
            yield Database(connection, file)
    except sqlite3.Error as error:
        # SQLite's other messages can quote a value.
        is_schema = str(error).startswith(("no such table", "no such column"))
        raise UnusableError(f"changed schema ({error})" if is_schema else "damaged database") from None


def _connect(path: Path, stack: ExitStack) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=_WAIT_SECONDS)
    stack.enter_context(closing(connection))
    connection.text_factory = lambda data: data.decode("utf-8", "replace")
    connection.execute("begin")  # All queries see one state of the database.
    connection.execute("select count(*) from sqlite_master")
    return connection


def _copy(path: Path, stack: ExitStack) -> Path:
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "copy.db"
    shutil.copyfile(path, copy)
    if os.path.isfile(f"{path}-wal"):
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
    return copy

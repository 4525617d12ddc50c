"""Small SQLite databases. A table is created on first use, and a dict in a cell is stored as JSON."""

import json
import sqlite3
from contextlib import closing


def put(machine, path, table, *rows):
    """Adds rows, each a dict, to a database below the home folder. A row replaces one with its `id`."""
    return _insert(machine.home / path, table, rows, key="id")


def put_rows(path, table, columns, *rows):
    """Adds rows, each a tuple of `columns`. A row replaces the one with the same first column."""
    names = [name.strip() for name in columns.split(",")]
    return _insert(path, table, [dict(zip(names, row, strict=True)) for row in rows], key=names[0])


def _insert(path, table, rows, key):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = ", ".join(f"{name} unique" if name == key else name for name in rows[0])
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table if not exists {table} ({columns})")
        for row in rows:
            values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
            marks = ", ".join("?" * len(row))
            database.execute(f"insert or replace into {table} ({', '.join(row)}) values ({marks})", values)
    return path

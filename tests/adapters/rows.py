"""Small SQLite stores, whose tables take their columns from the first row."""

import json
import sqlite3
from contextlib import closing


def put(machine, path, table, *rows):
    """Adds rows to a database below the home folder. A row replaces one with its `id`. A dict is stored as JSON."""
    target = machine.home / path
    target.parent.mkdir(parents=True, exist_ok=True)
    columns = ", ".join(f"{name} unique" if name == "id" else name for name in rows[0])
    with closing(sqlite3.connect(target)) as database, database:
        database.execute(f"create table if not exists {table} ({columns})")
        for row in rows:
            values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
            marks = ", ".join("?" * len(row))
            database.execute(f"insert or replace into {table} ({', '.join(row)}) values ({marks})", values)
    return target

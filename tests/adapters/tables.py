"""SQLite fixtures, and the columns of events as tests compare them."""

import sqlite3
from contextlib import closing


def put_rows(path, table, columns, *rows):
    """Creates the table if need be. A row replaces the one with the same first column."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table if not exists {table} ({columns}, primary key ({columns.split(',')[0]}))")
        for row in rows:
            database.execute(f"insert or replace into {table} values ({', '.join('?' * len(row))})", row)
    return path


def by_day(events, *columns):
    """Each event as its day and the given columns."""
    return [(str(day), *values) for day, *values in events.select("day", *columns).rows()]

"""Replaces the files of a table of events so that no crash leaves an event in two of them."""

import io
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import IO, NamedTuple

import polars as pl

from warehouse.digest import digest
from warehouse.errors import DamagedFileError
from warehouse.manifest import FileEntry
from warehouse.scan import PARQUET_ERRORS, to_parquet
from warehouse.store import Store

_THREADS = 4
_SPOOL_BYTES = 2**24


class Published(NamedTuple):
    files: dict[str, FileEntry]
    """Each file that was given and has rows."""
    rewritten: list[str]


class _Prepared(NamedTuple):
    key: str
    entry: FileEntry | None
    changed: bool
    pending: bytes | None


def publish(store: Store, files: Iterable[tuple[str, pl.DataFrame]], *, is_new: bool, at_once: int = 1) -> Published:
    """Writes every removal before any addition. An empty frame deletes its file, and an equal one leaves it alone.

    A table that `is_new` has nothing to remove, and is written in one pass. `at_once` frames are held at a time.
    """
    published = Published({}, [])
    pending: list[tuple[str, int]] = []
    files = iter(files)
    with ThreadPoolExecutor(_THREADS) as threads, tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        while some := list(islice(files, at_once)):
            for prepared in threads.map(lambda file: _remove(store, *file, is_new=is_new), some):
                if prepared.entry:
                    published.files[prepared.key] = prepared.entry
                if prepared.changed:
                    published.rewritten.append(prepared.key)
                if prepared.pending:
                    pending.append((prepared.key, spool.write(prepared.pending)))
            some.clear()
        spool.seek(0)
        for start in range(0, len(pending), at_once):
            contents = [(key, spool.read(size)) for key, size in pending[start : start + at_once]]
            list(threads.map(lambda file: store.write(*file), contents))
    return published


def _remove(store: Store, key: str, frame: pl.DataFrame, *, is_new: bool) -> _Prepared:
    """Takes from a file the events that leave it, and returns the content that it must have in the end."""
    old = None if is_new else store.read(key)
    if frame.is_empty():
        if old is not None:
            store.delete(key)
        return _Prepared(key, None, old is not None, None)
    data = to_parquet(frame)
    entry = FileEntry(digest(data), len(data), frame.height)
    if data == old:
        return _Prepared(key, entry, False, None)
    if is_new:
        store.write(key, data)
        return _Prepared(key, entry, True, None)
    if old is not None:
        try:
            old_ids = pl.read_parquet(old, columns=["event_id"])
        except PARQUET_ERRORS:
            store.delete(key)
        else:
            if not old_ids.join(frame.select("event_id"), on="event_id", how="anti").is_empty():
                store.write(key, to_parquet(frame.filter(pl.col("event_id").is_in(old_ids["event_id"].implode()))))
    return _Prepared(key, entry, True, data)


def read_verified(store: Store, files: Mapping[str, FileEntry]) -> pl.DataFrame:
    """The rows of files that must be as their manifest recorded them."""
    streams = store.snapshots(files)
    contents: list[IO[bytes]] = []
    for key, entry in files.items():
        data = streams[key].read() if key in streams else b""
        if digest(data) != entry.digest:
            raise DamagedFileError(key)
        contents.append(io.BytesIO(data))
    return pl.scan_parquet(contents, hive_partitioning=False).collect().rechunk()

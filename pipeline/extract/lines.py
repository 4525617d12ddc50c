"""Reads on in a file of appended JSON lines."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from adapters.kit import JsonLines, Record, UnusableError, limits
from adapters.kit.records import NOT_JSON, log_decoder
from warehouse.digest import digest

BYTES_PER_READING = 2**26
"""A larger file is read in several goes, so that memory does not grow with it."""
_BUFFER_BYTES = 2**18
_ANCHOR_BYTES = 1024
Stream = io.RawIOBase


class Lines(NamedTuple):
    records: list[Record]
    offset: int
    lines: int
    reached_end: bool


def head(file: Stream) -> str:
    file.seek(0)
    return digest((file.read(_ANCHOR_BYTES) or b"").partition(b"\n")[0].rstrip())


def tail(file: Stream, offset: int) -> str:
    file.seek(max(offset - _ANCHOR_BYTES, 0))
    return digest(file.read(min(offset, _ANCHOR_BYTES)) or b"")


def open_plain(path: str) -> Stream:
    return io.FileIO(path)


@contextmanager
def open_compressed(path: str) -> Iterator[Stream]:
    import zstandard

    try:
        with (
            open(path, "rb") as file,
            zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as data,
        ):
            yield cast(Stream, data)
    except zstandard.ZstdError:
        raise UnusableError("damaged compression") from None


def read_lines(file: Stream, source: JsonLines, offset: int, budget: int, skipped: Counter[str]) -> Lines:
    """Reads from the file's position, which is `offset`, until its end or about `budget` bytes."""
    decode, keep = log_decoder(source.line), source.keep
    records: list[Record] = []
    stop, count = offset + budget, 0
    for line, length, is_whole in _split(file):
        try:
            if line is None:
                raise UnusableError("line too long")
            if (record := keep(decode(line))) is not None:
                records.append(record)
        except UnusableError as error:
            if not is_whole and str(error) == NOT_JSON:
                break  # The agent is still writing it.
            if line is not None and not bytes(line).strip(b" \t\r\n\xef\xbb\xbf"):
                count -= 1
            else:
                skipped[str(error)] += 1
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            skipped["unexpected shape"] += 1
        offset += length
        count += 1
        if offset >= stop:
            break
    return Lines(records, offset, count, reached_end=offset < stop)


def _split(file: Stream) -> Iterator[tuple[memoryview | None, int, bool]]:
    """Each line as a view that lasts until the next, its length, and whether it has ended. No view if too long.

    This takes half the time of `readline`, which copies every line.
    """
    buffer = bytearray(min(_BUFFER_BYTES, limits.MAX_LINE_BYTES))
    view, held, dropped = memoryview(buffer), 0, 0
    while count := file.readinto(view[held:]):
        start, searched, held = 0, held, held + count
        while end := buffer.find(10, searched, held) + 1:
            yield None if dropped else view[start:end], dropped + end - start, True
            start, searched, dropped = end, end, 0
        held -= start
        if start:
            view[:held] = view[start : start + held]
        elif dropped or held >= limits.MAX_LINE_BYTES:
            dropped, held = dropped + held, 0
            if dropped > limits.MAX_DECOMPRESSED_BYTES:
                break
        elif held == len(buffer):
            buffer = buffer + bytes(min(held, limits.MAX_LINE_BYTES - held))
            view = memoryview(buffer)
    if held or dropped:
        yield None if dropped else view[:held], dropped + held, False

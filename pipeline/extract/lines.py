"""Reads on in a file of appended JSON lines."""

import codecs
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from adapters.kit import JsonLines, Record, UnusableError, limits
from adapters.kit.records import NOT_JSON, lines_decoder, log_decoder
from warehouse.digest import digest

BYTES_PER_READING = 2**26
"""A larger file is read in several goes, so that memory does not grow with it."""
_BLOCK_BYTES = 2**18
_SHAPE_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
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


def read_lines(file: Stream, source: JsonLines, offset: int, budget: int, skipped: Counter[str]) -> Lines:
    """Reads from the file's position, which is `offset`, until its end or about `budget` bytes."""
    records: list[Record] = []
    stop, count = offset + budget, 0
    for block, length, is_whole in _blocks(file, min(_BLOCK_BYTES, budget)):
        kept, lines, faults = ([], 1, ["line too long"]) if block is None else _decode(block, source)
        if not is_whole and faults == [NOT_JSON]:
            break  # The agent is still writing it.
        records += kept
        skipped.update(faults)
        offset += length
        count += lines
        if offset >= stop:
            break
    return Lines(records, offset, count, reached_end=offset < stop)


def _decode(block: memoryview | bytes, source: JsonLines) -> tuple[list[Record], int, list[str]]:
    """The records, the number of lines, and the reason for each line that was skipped."""
    with suppress(UnusableError, RecursionError, *_SHAPE_ERRORS):
        lines = lines_decoder(source.line)(block)
        kept = map(source.keep, source.thin(lines) if source.thin else lines)
        return [record for record in kept if record is not None], len(lines), []
    records, count, faults = [], 0, []
    for line in bytes(block).split(b"\n"):
        try:
            values = _decode_line(line, source)
            records += [record for record in map(source.keep, values) if record is not None]
            count += len(values)
        except UnusableError as error:
            faults.append(str(error))
        except _SHAPE_ERRORS:
            faults.append("unexpected shape")
    return records, count + len(faults), faults


def _decode_line(line: bytes, source: JsonLines) -> list[Any]:
    """As among other lines if it can be, so that what a line gives does not depend on its neighbours."""
    try:
        return lines_decoder(source.line)(line.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return [log_decoder(source.line, source.incidental)(line)]


def _blocks(file: Stream, size: int) -> Iterator[tuple[memoryview | None, int, bool]]:
    """Runs of lines, each as a view that lasts until the next, its length, and whether its last line has ended.

    A line that is too long comes alone, without a view.
    """
    buffer = bytearray(size)
    view, held, dropped = memoryview(buffer), 0, 0
    while count := file.readinto(view[held : held + size]):
        start, searched, held = 0, held, held + count
        if dropped and (start := buffer.find(10, searched, held) + 1):
            yield None, dropped + start, True
            dropped = 0
        if end := buffer.rfind(10, searched, held) + 1:
            yield view[start:end], end - start, True
            held -= end
            view[:held] = view[end : end + held]
        elif dropped or held >= limits.MAX_LINE_BYTES:
            dropped, held = dropped + held, 0
            if dropped > limits.MAX_DECOMPRESSED_BYTES:
                break
        elif held == len(buffer):
            buffer = buffer + bytes(min(held, limits.MAX_LINE_BYTES - held))
            view = memoryview(buffer)
    if held or dropped:
        yield None if dropped else view[:held], dropped + held, False

"""Reads on in a file of appended JSON lines."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from adapters.kit import JsonLines, Record, UnusableError, limits
from adapters.kit.records import NOT_JSON, log_decoder
from warehouse.digest import digest

BYTES_PER_READING = 2**26
"""A larger file is read in several goes, so that memory does not grow with it."""
_BUFFER_BYTES = 2**18
_ANCHOR_BYTES = 1024


class Lines(NamedTuple):
    records: list[Record]
    offset: int
    lines: int
    reached_end: bool


def head(file: IO[bytes]) -> str:
    file.seek(0)
    return digest(file.readline(_ANCHOR_BYTES).rstrip())


def tail(file: IO[bytes], offset: int) -> str:
    file.seek(max(offset - _ANCHOR_BYTES, 0))
    return digest(file.read(min(offset, _ANCHOR_BYTES)))


def open_plain(path: str) -> IO[bytes]:
    return open(path, "rb", buffering=_BUFFER_BYTES)


@contextmanager
def open_compressed(path: str) -> Iterator[IO[bytes]]:
    import zstandard

    try:
        with (
            open(path, "rb") as file,
            zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as data,
        ):
            yield io.BufferedReader(data, _BUFFER_BYTES)  # type: ignore[type-var]
    except zstandard.ZstdError:
        raise UnusableError("damaged compression") from None


def read_lines(file: IO[bytes], source: JsonLines, offset: int, budget: int, skipped: Counter[str]) -> Lines:
    """Reads from the file's position, which is `offset`, until its end or about `budget` bytes."""
    decode, keep, readline, longest = log_decoder(source.line), source.keep, file.readline, limits.MAX_LINE_BYTES
    records: list[Record] = []
    stop, count = offset + budget, 0
    while offset < stop and (line := readline(longest)):
        length = len(line)
        is_whole = line.endswith(b"\n")
        if length == longest and not is_whole:
            del line
            while not is_whole and offset + length < stop + limits.MAX_DECOMPRESSED_BYTES and (rest := readline(2**20)):
                length, is_whole = length + len(rest), rest.endswith(b"\n")
            skipped["line too long"] += 1
        elif length <= 2 and line.isspace():
            count -= 1
        else:
            try:
                if (record := keep(decode(line))) is not None:
                    records.append(record)
            except UnusableError as error:
                if not is_whole and str(error) == NOT_JSON:
                    break  # The agent is still writing it.
                if line.strip(b" \t\r\n\xef\xbb\xbf"):
                    skipped[str(error)] += 1
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                skipped["unexpected shape"] += 1
        offset += length
        count += 1
    return Lines(records, offset, count, reached_end=offset < stop)

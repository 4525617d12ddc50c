"""Puts a family's segments back together as the logs that they were read from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from adapters.kit import Log
from warehouse.segment import Segment


class ReadLog(NamedTuple):
    log: Log
    first: Segment
    end: int
    has_gap: bool
    """A batch from its middle is lost."""


def assemble(segments: Iterable[Segment], decode: Callable[[str], list[Any]]) -> list[ReadLog]:
    """The logs in the order in which they were first read, without those that a better reading replaces."""
    passes = defaultdict(list)
    for segment in segments:
        passes[segment.log].append(segment)
    logs = sorted(
        (_join(parts, decode) for parts in passes.values()), key=lambda log: (log.first.read_at, log.first.log)
    )
    by_file = defaultdict(list)
    for log in logs:
        by_file[log.first.source, log.first.head].append(log)
    return [
        log for log in logs if not any(_replaces(other, log) for other in by_file[log.first.source, log.first.head])
    ]


def _join(segments: list[Segment], decode: Callable[[str], list[Any]]) -> ReadLog:
    segments.sort(key=lambda segment: (segment.position, segment.read_at, segment.group))
    records: list[Any] = []
    reached, has_gap, context = 0, False, None
    for segment in segments:
        context = segment.context or context
        # After a crash between a batch and its cursor, the next segment repeats the start of the last.
        repeated = reached - segment.position if segment.kind == "lines" else 0
        has_gap |= repeated < 0
        if repeated < segment.count:
            records += decode(segment.records)[max(repeated, 0) :]
            reached = segment.position + segment.count
    log = Log(segments[0].source, decode(context) + records if context else records)
    return ReadLog(log, segments[0], max(segment.end or 0 for segment in segments), has_gap)


def _replaces(better: ReadLog, log: ReadLog) -> bool:
    """Whether a whole reading of at least the same lines is by a newer extraction, or fills a gap."""
    if log.first.kind != "lines" or better.has_gap or better.end < log.end:
        return False
    return better.first.extraction > log.first.extraction or log.has_gap

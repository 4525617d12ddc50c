"""Runs an adapter on families of segments. This runs in the workers, which import no Polars."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from adapters.kit import Adapter, Group, Usage
from adapters.kit.records import project_name, raw_decoder
from pipeline.events.imported import ImportedUsage
from pipeline.events.logs import ReadLog, assemble
from warehouse.digest import digest
from warehouse.schema import FIRST_YEAR, LAST_YEAR, MAX_AMOUNT, MAX_COUNT
from warehouse.segment import Segment

_encoder = msgspec.json.Encoder()
_decode_imported = msgspec.json.Decoder(list[ImportedUsage]).decode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)
_project = lru_cache(4096)(project_name)


class Family(NamedTuple):
    """Groups that links tie together. Its id is the least of theirs."""

    id: int
    segments: Sequence[Segment]


class Candidate(msgspec.Struct, omit_defaults=True, gc=False):
    """One family's claim to an event."""

    usage: Usage
    event_id: str
    microseconds: int
    tz_offset_minutes: int | None
    project: str | None
    person: str
    machine: str
    family: int
    revision: int
    """Higher is better: the extraction version, or the time of an import."""
    is_imported: bool = False


class Normalized(NamedTuple):
    candidates: bytes
    """As JSON lines."""
    skipped: dict[int, dict[str, int]]
    """By family and reason."""
    records: int


def normalize_families(task: tuple[str, Adapter | None, Sequence[Family]]) -> Normalized:
    agent, adapter, families = task
    candidates: list[Candidate] = []
    skipped = {}
    for family in families:
        reasons: Counter[str] = Counter()
        try:
            if adapter and family.segments[0].kind != "import":
                candidates += list(_from_logs(adapter, family, reasons))
            else:
                candidates += list(_from_import(agent, family))
        except Exception as error:
            if os.environ.get("SPENDLAKE_DEBUG"):
                raise
            reasons[f"the adapter failed with {type(error).__name__}"] = sum(part.count for part in family.segments)
        if reasons:
            skipped[family.id] = dict(reasons)
    records = sum(segment.count for family in families for segment in family.segments)
    return Normalized(_encoder.encode_lines(candidates), skipped, records)


def event_id(agent: str, key: object) -> str:
    return digest(_encoder.encode((agent, key)))


def _from_logs(adapter: Adapter, family: Family, skipped: Counter[str]) -> Iterator[Candidate]:
    logs = assemble(family.segments, raw_decoder(adapter.records))
    origins = _origins(adapter, logs)
    revision = max(log.first.extraction for log in logs)
    for usage in adapter.normalize(Group([log.log for log in logs])):
        if fault := _fault(usage):
            skipped[fault] += 1
        elif any(usage.counts) or usage.web_search_requests or usage.cost_usd_provided or usage.credits:
            origin = origins.get(usage.key, logs[0].first) if origins else logs[0].first
            moment = usage.timestamp if usage.timestamp.tzinfo else usage.timestamp.replace(tzinfo=UTC)
            offset = moment.utcoffset() or moment.astimezone(_zone(origin.timezone)).utcoffset() or timedelta()
            yield Candidate(
                usage,
                event_id(adapter.name, usage.key),
                (moment - _EPOCH) // _MICROSECOND,
                offset // _MINUTE,
                _project(usage.project_path) if usage.project_path else None,
                origin.person,
                origin.machine,
                family.id,
                revision,
            )


def _origins(adapter: Adapter, logs: Sequence[ReadLog]) -> dict[object, Segment]:
    """Where a family spans machines or people, an event belongs to the first whose own logs hold it."""
    by_origin: dict[tuple[str, str], list[ReadLog]] = {}
    for log in logs:
        by_origin.setdefault((log.first.machine, log.first.person), []).append(log)
    origins: dict[object, Segment] = {}
    for own in by_origin.values() if len(by_origin) > 1 else ():
        for usage in adapter.normalize(Group([log.log for log in own])):
            origins.setdefault(usage.key, own[0].first)
    return origins


def _from_import(agent: str, family: Family) -> Iterator[Candidate]:
    for segment in sorted(family.segments, key=lambda segment: (segment.read_at, segment.position, segment.machine)):
        for row in _decode_imported(segment.records):
            yield Candidate(
                row,
                row.event_id or event_id(agent, row.key),
                (row.timestamp - _EPOCH) // _MICROSECOND,
                row.tz_offset_minutes,
                row.project or (_project(row.project_path) if row.project_path else None),
                row.person or segment.person,
                row.machine or segment.machine,
                family.id,
                segment.read_at,
                is_imported=True,
            )


def _fault(usage: Usage) -> str | None:
    counts = (*usage.counts, usage.web_search_requests)
    if min(counts) < 0 or max(counts) > MAX_COUNT or type(sum(counts)) is not int:
        return "implausible count"
    if not (0 <= (usage.cost_usd_provided or 0) <= MAX_AMOUNT and 0 <= (usage.credits or 0) <= MAX_COUNT):
        return "implausible cost"
    if not FIRST_YEAR <= usage.timestamp.year <= LAST_YEAR:
        return "implausible date"
    return None


@cache
def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return UTC

"""Runs an adapter on families of segments. This runs in the workers, which import no Polars."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import astuple

from adapters.kit import Adapter, Group, Usage
from adapters.kit.records import project_name, raw_decoder
from pipeline.events.imported import ImportedUsage
from pipeline.events.logs import ReadLog, assemble
from pipeline.events.salvage import normalize_sound_records, reason_for
from warehouse.digest import digest
from warehouse.schema import COUNT_COLUMNS, FIRST_YEAR, LAST_YEAR, MAX_AMOUNT, MAX_COUNT, MAX_NAME_LENGTH
from warehouse.segment import Segment

TOOL_SEPARATOR = "\x1f"
NAMES = (
    *("session_id", "model", "message_id", "request_id", "parent_session_id", "subagent", "project_path"),
    *("git_branch", "pricing_model", "provider", "region", "service_tier", "speed", "billing_type"),
)
_encode = msgspec.json.Encoder().encode
_decode_imported = msgspec.json.Decoder(list[ImportedUsage]).decode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)
_QUARTER_HOUR = 15 * 60 * 10**6

Columns = dict[str, Sequence[Any]]
"""Rows are handled by column, which keeps the loops in C."""


class Family(NamedTuple):
    """Groups that links tie together. Its id is the least of theirs."""

    id: int
    segments: Sequence[Segment]


class Normalized(NamedTuple):
    rows: int
    varying: dict[str, list[Any]]
    constant: dict[str, Any]
    """The columns of the candidates, each a family's claim to an event. Most have one value throughout."""
    skipped: dict[int, dict[str, int]]
    """By family and reason."""
    records: int

    def __reduce__(self) -> tuple[Any, ...]:
        """MessagePack takes these columns from a worker several times faster than pickle does."""
        return _unpack, (msgspec.msgpack.encode(self),)


def _unpack(data: bytes) -> Normalized:
    return Normalized(*msgspec.msgpack.decode(data))


def normalize_families(task: tuple[str, Adapter | None, Sequence[Family]]) -> Normalized:
    agent, adapter, families = task
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    skipped = {}
    for family in families:
        reasons: Counter[str] = Counter()
        try:
            is_logged = adapter and family.segments[0].kind != "import"
            parts = [_from_logs(adapter, family, reasons)] if adapter and is_logged else _from_import(agent, family)
        except Exception as error:
            parts, reasons = [], Counter()
            reasons[reason_for(error)] = sum(segment.count for segment in family.segments)
        for part in filter(None, parts):
            columns["family"] += repeat(family.id, len(part["event_id"]))
            for name, values in part.items():
                columns[name] += values
        if reasons:
            skipped[family.id] = dict(reasons)
    rows, records = len(columns["family"]), sum(segment.count for family in families for segment in family.segments)
    constant = {name: values[0] for name, values in columns.items() if _is_constant(values)}
    varying = {name: values for name, values in columns.items() if name not in constant}
    return Normalized(rows, varying, constant, skipped, records)


def event_id(agent: str, key: object) -> str:
    return digest(_encode((agent, key)))


def _from_logs(adapter: Adapter, family: Family, skipped: Counter[str]) -> Columns:
    logs = assemble(family.segments, raw_decoder(adapter.records))
    logs, usages = normalize_sound_records(adapter, logs, skipped)
    usages = list(filter(_has_usage, usages))
    stated = _columns(usages)
    if usages and _fault(stated):
        faults = [_fault(_columns([usage])) for usage in usages]
        skipped.update(filter(None, faults))
        stated = _columns([usage for usage, fault in zip(usages, faults, strict=True) if not fault])
    if not stated:
        return {}
    keys, times = stated["key"], stated["timestamp"]
    own = _origins(adapter, logs)
    origins = [own.get(key, logs[0].first) for key in keys] if own else [logs[0].first] * len(keys)
    columns = _common(stated)
    return columns | {
        "event_id": [event_id(adapter.name, key) for key in keys],
        "tz_offset_minutes": [
            _zone_offset(origin.timezone, moment // _QUARTER_HOUR) if time.tzinfo is UTC or not time.utcoffset()
            else time.utcoffset() // _MINUTE
            for time, moment, origin in zip(times, columns["timestamp"], origins, strict=True)
        ],
        "project": list(map(_project, stated["project_path"])),
        "person": [origin.person for origin in origins],
        "machine": [origin.machine for origin in origins],
        "revision": [max(log.first.extraction for log in logs)] * len(keys),
        "adapter_version": [adapter.version] * len(keys),
    }  # fmt: skip


def _from_import(agent: str, family: Family) -> list[Columns]:
    parts = []
    for segment in sorted(family.segments, key=lambda segment: (segment.read_at, segment.machine)):
        rows = _decode_imported(segment.records)
        derived: Columns = {
            "event_id": [row.event_id or event_id(agent, row.key) for row in rows],
            "tz_offset_minutes": [row.tz_offset_minutes for row in rows],
            "project": [row.project or _project(row.project_path) for row in rows],
            "person": [row.person or segment.person for row in rows],
            "machine": [row.machine or segment.machine for row in rows],
            "revision": [segment.read_at] * len(rows),
            "adapter_version": [None] * len(rows),
        }
        parts.append(_common(_columns(rows)) | derived)
    return parts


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


def _has_usage(usage: Usage) -> bool:
    others = usage.web_search_requests, usage.cost_usd_provided, usage.credits
    return bool(usage.output_tokens or any(usage.counts) or any(others))


def _columns(usages: Sequence[Usage]) -> Columns:
    return dict(zip(Usage.__struct_fields__, zip(*map(astuple, usages), strict=True), strict=False))


def _common(stated: Columns) -> Columns:
    """The stated columns in the forms that Polars takes quickest: times as microseconds, and lists joined."""
    columns = {name: values for name, values in stated.items() if name != "key"}
    for name in NAMES:
        if "" in (distinct := set(columns[name])) or max(map(len, filter(None, distinct)), default=0) > MAX_NAME_LENGTH:
            columns[name] = [value[:MAX_NAME_LENGTH] if value else None for value in columns[name]]
    times = (time if time.tzinfo else time.replace(tzinfo=UTC) for time in stated["timestamp"])
    columns["timestamp"] = [(time - _EPOCH) // _MICROSECOND for time in times]
    columns["tools"] = list(map(TOOL_SEPARATOR.join, stated["tools"]))
    return columns


def _is_constant(values: list[Any]) -> bool:
    return bool(values) and values[0] == values[-1] and values.count(values[0]) == len(values)


def _fault(stated: Columns) -> str | None:
    for counts in (stated[name] for name in COUNT_COLUMNS):
        if min(counts) < 0 or max(counts) > MAX_COUNT or type(sum(counts)) is not int:
            return "implausible count"
    for name, limit in (("cost_usd_provided", MAX_AMOUNT), ("credits", MAX_COUNT)):
        if not all(0 <= amount <= limit for amount in filter(None, stated[name])):
            return "implausible cost"
    if not all(FIRST_YEAR <= year <= LAST_YEAR for year in {time.year for time in stated["timestamp"]}):
        return "implausible date"
    return None


@lru_cache(4096)
def _project(folder: str | None) -> str | None:
    return project_name(folder[:MAX_NAME_LENGTH]) if folder else None


@lru_cache(4096)
def _zone_offset(zone: str, quarter_hour: int) -> int:
    moment = (_EPOCH + quarter_hour * _QUARTER_HOUR * _MICROSECOND).astimezone(_zone(zone))
    return (moment.utcoffset() or timedelta()) // _MINUTE


@cache
def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return UTC

"""Checks a whole file, and only then adds its events to `raw/`."""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from pipeline import __version__, workers
from pipeline.events.imported import ImportedUsage
from pipeline.importing.files import read_rows
from pipeline.importing.rows import to_usage
from pipeline.lake import Lake
from warehouse import layout, raw
from warehouse.digest import digest, number
from warehouse.errors import SpendlakeError
from warehouse.segment import Segment

_ROWS_PER_SEGMENT = 2000


class ImportReport(msgspec.Struct):
    rows: dict[str, int]
    """By agent."""
    already_imported: int


def import_file(lake: Lake, path: Path) -> ImportReport:
    _ = lake.descriptor  # Refuses a newer format.
    report = ImportReport(Counter(), 0)
    with tempfile.TemporaryFile() as spool:
        places = defaultdict(list)
        try:
            for agent, segment in _segments(lake, to_usage(read_rows(path), hide_paths=lake.settings.hide_paths)):
                places[agent].append((spool.tell(), spool.write(msgspec.msgpack.encode(segment))))
                report.rows[agent] += segment.count
        except SpendlakeError as error:
            cause = str(error) if str(error).endswith("?") else f"{error}."
            raise SpendlakeError(f"{path}: {cause} Nothing was imported.") from None
        for agent, spooled in places.items():
            stored = _stored_groups(lake, agent)
            for lot in workers.in_lots(spooled, lambda place: place[1], raw.BATCH_BYTES):
                segments = []
                for start, size in lot:
                    spool.seek(start)
                    segments.append(msgspec.msgpack.decode(spool.read(size), type=Segment))
                report.already_imported += sum(segment.count for segment in segments if segment.group in stored)
                if new := [segment for segment in segments if segment.group not in stored]:
                    raw.write_batch(lake.store, agent, raw.to_frame(new), spendlake_version=__version__)
    return report


def _segments(lake: Lake, events: Iterable[tuple[str, ImportedUsage]]) -> Iterator[tuple[str, Segment]]:
    """A segment is named by its content, which is how a second import of it is known."""
    now = time.time_ns() // 1000

    def segment(rows: list[ImportedUsage]) -> Segment:
        records = msgspec.json.encode(rows)
        name = digest(records)
        return Segment(
            group=number(name),
            links=[],
            kind="import",
            source=name,
            log=name,
            position=0,
            count=len(rows),
            head=None,
            end=None,
            extraction=0,
            read_at=now,
            machine=lake.machine,
            person=lake.person,
            timezone=lake.machine_zone.key,
            context=None,
            records=records.decode(),
        )

    held: defaultdict[str, list[ImportedUsage]] = defaultdict(list)
    for agent, event in events:
        held[agent].append(event)
        if len(held[agent]) == _ROWS_PER_SEGMENT:
            yield agent, segment(held.pop(agent))
    yield from ((agent, segment(rows)) for agent, rows in held.items())


def _stored_groups(lake: Lake, agent: str) -> set[int]:
    groups: set[int] = set()
    for key in layout.raw_batches_by_agent(lake.store.sizes(layout.raw_prefix(lake.machine))).get(agent, []):
        summary = raw.summarize(key, lake.store.read(key) or b"")
        if summary and summary.segments is not None:
            groups.update(summary.segments["group"])
    return groups

"""Normalized rows before dedup, and the total order that chooses among those with one `event_id`."""

import tempfile
from contextlib import ExitStack
from typing import IO

import polars as pl

from pipeline.events.normalizer import Candidate
from warehouse.schema import EVENTS, MAX_NAME_LENGTH, TOKEN_COLUMNS

_ROWS_IN_MEMORY = 60_000
_ROWS_PER_ROW_GROUP = 4096
_TYPES = EVENTS.polars_schema()
_DERIVED = {
    name: _TYPES.get(name, pl.Int64()) for name in Candidate.__struct_fields__ if name != "usage"
}  # fmt: skip
_STATED = {
    name: kind
    for name, kind in _TYPES.items()
    if name not in (*_DERIVED, "agent", "timestamp", "day", "adapter_version")
} | {"is_copy": pl.Boolean()}
_COUNTS = (*TOKEN_COLUMNS, "web_search_requests")
_FLAGS = ("tokens_estimated", "is_aggregate", "is_imported", "is_copy")
_NAMES = [name for name, kind in _STATED.items() if kind == pl.String] + ["project"]

KEY = pl.col("event_id").hash().alias("key")
"""Stands for the id in the index of claims. A collision only costs some needless work."""

# The winner is a whole row, and never depends on the order of arrival.
_RANK = (
    (pl.col("is_imported"), False),
    (pl.col("revision"), True),
    (pl.sum_horizontal(_COUNTS), True),
    (pl.col("timestamp"), False),
    (pl.col("is_copy"), False),
    (pl.col("cost_usd_provided"), True),
    (pl.col("session_id"), False),
    (pl.col("machine"), False),
    (pl.col("family"), False),
    (pl.col("serial"), False),
)


def to_frame(lines: bytes, agent: str, adapter_version: int | None) -> pl.DataFrame:
    schema = pl.Schema({"usage": pl.Struct(_STATED), **_DERIVED})
    timestamp = pl.col("microseconds").cast(_TYPES["timestamp"])
    return (
        (pl.read_ndjson(lines, schema=schema) if lines else schema.to_frame())
        .lazy()
        .unnest("usage")
        .with_columns(
            pl.col(_COUNTS).fill_null(0),
            pl.col(_FLAGS).fill_null(False),
            pl.col("tools").fill_null([]),
            *(pl.when(pl.col(name) != "").then(pl.col(name).str.head(MAX_NAME_LENGTH)) for name in _NAMES),
            agent=pl.lit(agent),
            timestamp=timestamp,
            day=timestamp.dt.date(),
            adapter_version=pl.when(pl.col("is_imported").is_null()).then(pl.lit(adapter_version, pl.Int64)),
        )
        .with_columns(
            KEY, project_path=pl.when(pl.col("project_path").ne_missing(pl.col("project"))).then("project_path")
        )
        .with_row_index("serial")
        .drop("microseconds")
        .collect()
    )


def winners(candidates: pl.DataFrame) -> pl.DataFrame:
    """One row for each `event_id`. Only the contested rows are sorted."""
    is_contested = candidates["key"].is_duplicated()
    if not is_contested.any():
        return candidates
    ranked = candidates.filter(is_contested).sort(
        [column for column, _ in _RANK], descending=[descending for _, descending in _RANK], nulls_last=True
    )
    return pl.concat([candidates.filter(~is_contested), ranked.unique("event_id", keep="first")])


class Candidates(ExitStack):
    """Any number of candidates in bounded memory. What spills goes to files that vanish with the process."""

    def __init__(self) -> None:
        super().__init__()
        self._held = [to_frame(b"", "", None)]
        self._spilled: list[IO[bytes]] = []

    def add(self, frame: pl.DataFrame) -> None:
        self._held.append(frame)
        if sum(held.height for held in self._held) >= _ROWS_IN_MEMORY:
            file = self.enter_context(tempfile.TemporaryFile())
            held, self._held = pl.concat(self._held), [frame.clear()]
            held.sort("day").write_parquet(file, compression="lz4", row_group_size=_ROWS_PER_ROW_GROUP)
            file.flush()
            self._spilled.append(file)

    def scan(self) -> pl.LazyFrame:
        held = pl.concat(self._held).lazy()
        for file in self._spilled:
            file.seek(0)
        return pl.concat([pl.scan_parquet(self._spilled), held]) if self._spilled else held

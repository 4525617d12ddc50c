"""Where things are in a warehouse. Keys are relative to its root and use forward slashes."""

from collections.abc import Iterable
from urllib.parse import quote, unquote

FORMAT_VERSION = 1
DESCRIPTOR = "warehouse.json"
RAW = "raw"
QUARANTINE = "quarantine"


def raw_prefix(machine: str) -> str:
    """All that one machine's collector reads and writes."""
    return f"{RAW}/machine={quote(machine, safe='')}"


def raw_batch(machine: str, agent: str, name: str) -> str:
    return f"{raw_prefix(machine)}/agent={agent}/{name}.parquet"


def collector_state(machine: str, name: str) -> str:
    """Read offsets lie beside the batches that they describe, so a backup of `raw/` restores both together."""
    return f"{raw_prefix(machine)}/_state/{name}"


def events_file(day: str, agent: str) -> str:
    return f"events/day={day}/agent={agent}/data.parquet"


def priced_file(month: str, agent: str) -> str:
    return f"priced_events/month={month}/agent={agent}/data.parquet"


def prices_file(version: str) -> str:
    return f"prices/version={version}/data.parquet"


def mart_file(name: str) -> str:
    return f"marts/{name}.parquet"


def is_partition(key: str) -> bool:
    """Not a stray file, such as the copy that a sync tool leaves after a conflict."""
    return key.endswith("/data.parquet")


def state(*parts: str) -> str:
    """The builder's own notes, outside every table's folder."""
    return "/".join(("state", *parts))


def partition_value(key: str, name: str) -> str | None:
    """The value of `name=` in a key."""
    _, found, rest = key.partition(f"/{name}=")
    return unquote(rest.partition("/")[0]) if found else None


def raw_batches_by_agent(keys: Iterable[str]) -> dict[str, list[str]]:
    batches: dict[str, list[str]] = {}
    for key in keys:
        if key.endswith(".parquet") and (agent := partition_value(key, "agent")):
            batches.setdefault(agent, []).append(key)
    return batches

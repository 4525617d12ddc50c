"""What an adapter is made of."""

from adapters.kit.adapter import Adapter, Bulk, Group, JsonLines, Log, Snapshots, Source
from adapters.kit.host import Host
from adapters.kit.log_file import LogFile
from adapters.kit.records import Context, Count, Dollars, Numbers, Record, Shape, UnusableError
from adapters.kit.usage import Usage, differences, from_milliseconds, from_seconds, latest

__all__ = [
    "Adapter",
    "Bulk",
    "Context",
    "Count",
    "Dollars",
    "Group",
    "Host",
    "JsonLines",
    "Log",
    "LogFile",
    "Numbers",
    "Record",
    "Shape",
    "Snapshots",
    "Source",
    "UnusableError",
    "Usage",
    "differences",
    "from_milliseconds",
    "from_seconds",
    "latest",
]

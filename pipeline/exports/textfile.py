"""The file that node_exporter's textfile collector serves."""

import logging
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from pipeline.exports.files import replacing
from pipeline.exports.metrics import collect_metrics
from pipeline.exports.reports import TextfileReport
from pipeline.lake import Lake

log = logging.getLogger(__name__)
_READABLE_BY_ALL = 0o644  # The exporter runs as another user.


class _Snapshot(Collector):
    def __init__(self, lake: Lake) -> None:
        self.metrics = collect_metrics(lake)

    def collect(self) -> list[Metric]:
        return self.metrics


def render(lake: Lake) -> bytes:
    return generate_latest(_Snapshot(lake))


def write(lake: Lake, path: Path) -> TextfileReport:
    """In a folder, it writes `spendlake.prom`."""
    path = path / "spendlake.prom" if path.is_dir() else path
    snapshot = _Snapshot(lake)
    with replacing(path, _READABLE_BY_ALL) as file:
        file.write(generate_latest(snapshot))
    if path.suffix != ".prom":
        log.warning("node_exporter reads only files that end in .prom, which %s does not.", path)
    return TextfileReport(str(path), sum(len(metric.samples) for metric in snapshot.metrics))

"""A whole run: the refresh, and then what leaves the warehouse."""

from collections.abc import Sequence

from pipeline import build, checks, exports
from pipeline.lake import Lake
from warehouse.errors import SpendlakeError


def run(lake: Lake, agents: Sequence[str] = (), *, take_over: bool = False) -> build.RefreshReport:
    """Only the builder exports, and only from tables that pass the integrity checks."""
    report = build.refresh(lake, agents, take_over=take_over)
    if report.priced is not None and (lake.settings.prometheus.textfile or lake.settings.webhook.by_name):
        for result in checks.run_checks(lake, reuse=True):
            if result.blocking and not result.passed:
                raise SpendlakeError(f"Nothing was exported, as the check {result.name} failed: {result.message}")
        exports.write_textfile(lake)
        exports.notify(lake)
    return report

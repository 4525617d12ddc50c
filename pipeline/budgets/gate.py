"""The verdict of `budget check`. It fails closed: what it cannot know is an error, never an OK."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from pipeline import build
from pipeline.budgets import definitions
from pipeline.budgets.status import BudgetStatus, Level
from pipeline.checks.inventory import Inventory
from pipeline.lake import Lake
from warehouse.errors import SpendlakeError
from warehouse.schema import PRICED_EVENTS

log = logging.getLogger(__name__)
NO_BUDGET = "No budget is set. Set one with `spendlake budget set USD`."


@dataclass(frozen=True)
class Verdict:
    """Whether spending may go on. `level` is that of the tightest budget, which comes first."""

    passed: bool
    level: Level
    refreshed_at: datetime
    budgets: list[BudgetStatus]


def check(lake: Lake, name: str | None = None, *, refresh: bool, strict: bool = False) -> Verdict:
    from pipeline.budgets.measure import measure_all, warn_of_unseen_scope

    if not (budgets := definitions.load(lake.store)):
        raise SpendlakeError(NO_BUDGET)
    chosen = budgets if name is None else [definitions.named(budgets, name)]
    if refresh and (problems := build.refresh(lake).problems):
        more = f" (and {len(problems) - 1:,} more)" if len(problems) > 1 else ""
        raise SpendlakeError(f"The spend is not known, as some logs were not read: {problems[0].rstrip('.')}{more}.")
    refreshed_at = _fresh_enough(lake)
    _require_every_file(lake)
    _warn_of_missing_folders(lake)
    statuses = measure_all(lake, chosen)
    for status in statuses:
        if not status.events:
            warn_of_unseen_scope(lake, definitions.named(chosen, status.name))
    if not lake.store.sizes(PRICED_EVENTS.name):
        log.warning("The warehouse at %s holds no usage, so every budget is unspent.", lake.store.location)
    is_stopped = statuses[0].level == "HARD_STOP" or (strict and any(status.unpriced_events for status in statuses))
    return Verdict(not is_stopped, statuses[0].level, refreshed_at, statuses)


def _fresh_enough(lake: Lake) -> datetime:
    """A refresh on a machine that only collects leaves the tables as old as they were."""
    finished_at = build.last_refresh(lake.store)
    if finished_at is None:
        raise _unknown(lake, "the tables were never built")
    if (hours := (time.time() - finished_at) / 3600) > lake.settings.checks.max_age_hours:
        raise _unknown(lake, f"the tables are {hours:,.1f} hours old, past `checks.max_age_hours`")
    return datetime.fromtimestamp(int(finished_at), UTC)


def _require_every_file(lake: Lake) -> None:
    """A scan takes a lost file for a month without spend."""
    inventory = Inventory.take(lake.store)
    written = {key for manifest in inventory.priced.values() if manifest.recipe for key in manifest.files}
    if lost := sorted(written - inventory.found.keys()):
        raise _unknown(lake, f"{lost[0]} is missing")


def _warn_of_missing_folders(lake: Lake) -> None:
    """No error, since one settings file may serve machines that have different agents."""
    for agent, settings in lake.settings.agents.items():
        for folder in map(lake.host.expand, settings.dirs):
            if settings.enabled is not False and not folder.exists():
                log.warning("%s does not exist, so no budget sees new usage of %s there.", folder, agent)


def _unknown(lake: Lake, cause: str) -> SpendlakeError:
    where = f" on {lake.descriptor.builder}" if lake.descriptor and not lake.is_builder else ""
    return SpendlakeError(f"The spend is not known, as {cause}. Run `spendlake run`{where}.")

"""The periods that the page offers."""

from collections.abc import Collection, Iterator
from datetime import date

import msgspec
from msgspec.structs import replace

from pipeline.query.periods import DAY, Period

ALL = "all"
_RECENT_DAYS = (7, 30, 90)
_MONTHS = 12
_YEARS = 3


class PeriodChoice(msgspec.Struct, frozen=True):
    key: str
    """As `--period` takes it."""
    label: str
    since: date
    until: date
    before: Period | None = None
    """What it is compared with."""

    @property
    def period(self) -> Period:
        return Period(self.since, self.until)


def period_choices(days: Collection[date], today: date, scope: Period) -> list[PeriodChoice]:
    """`days` are those with usage. A period that `scope` cuts short is neither offered nor compared with."""

    def is_whole(period: Period | None) -> bool:
        return period is not None and period.within(scope) == period

    label = "All time" if scope == Period() else str(scope).capitalize()
    choices = [*_recent(today), PeriodChoice(ALL, label, min(days), max(days)), *_calendar(days, today)]
    return [
        choice if is_whole(choice.before) else replace(choice, before=None)
        for choice in choices
        if choice.key == ALL or is_whole(choice.period)
    ]


def _recent(today: date) -> Iterator[PeriodChoice]:
    for count in _RECENT_DAYS:
        since = today - DAY * (count - 1)
        yield PeriodChoice(f"{count}d", f"Last {count} days", since, today, Period(since, today).previous())


def _calendar(days: Collection[date], today: date) -> Iterator[PeriodChoice]:
    last = max(today, *days)
    for first in sorted({day.replace(day=1) for day in days}, reverse=True)[:_MONTHS]:
        yield _so_far(f"{first:%Y-%m}", f"{first:%B %Y}", first, Period.of_month(first), last)
    years = sorted({day.year for day in days}, reverse=True)
    for year in years[:_YEARS] if len(years) > 1 else ():
        yield _so_far(str(year), str(year), date(year, 1, 1), Period.of_year(year), last)


def _so_far(key: str, label: str, first: date, whole: Period, last: date) -> PeriodChoice:
    """A month or year that is not over is compared with as many days of the one before."""
    until, before = min(whole.until or last, last), whole.previous()
    if until != whole.until and before.since:
        before = before.within(Period(until=before.since + (until - first)))
    return PeriodChoice(key, label, first, until, before)

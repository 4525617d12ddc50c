"""Settings that change what usage costs."""

from datetime import date

from pipeline.settings.section import Section


class PriceSettings(Section, frozen=True):
    version: str | None = None


class PlanSettings(Section, frozen=True):
    """A subscription."""

    agent: str
    name: str | None = None
    monthly_usd: float = 0
    person: str | None = None
    since: date | None = None
    until: date | None = None

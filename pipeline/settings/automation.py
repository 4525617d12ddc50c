"""Settings for unattended runs."""

from pipeline.settings.section import Section


class ScheduleSettings(Section, frozen=True):
    cron: str = "0 * * * *"
    timezone: str | None = None


class CheckSettings(Section, frozen=True):
    max_unpriced_share: float = 0.05
    max_skipped_share: float = 0.01
    max_age_hours: float = 24

"""Settings for what leaves the warehouse after a run."""

from pipeline.settings.section import Section


class PrometheusSettings(Section, frozen=True):
    textfile: str | None = None


class WebhookSettings(Section, frozen=True):
    url: str | None = None
    secret: str | None = None

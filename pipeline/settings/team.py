"""Settings for a warehouse that several machines share."""

from pipeline.settings.section import Section


class TeamSettings(Section, frozen=True):
    peer_threshold_usd: float = 5

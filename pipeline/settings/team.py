"""Settings for a warehouse that several machines share."""

from pipeline.settings.section import Section


class TeamSettings(Section, frozen=True):
    peer_threshold_usd: float = 5
    """A peer that spends more than this in 24 hours is flagged."""
    silent_after_hours: float = 72
    """The default lets a laptop stay shut for a weekend."""

    def __post_init__(self) -> None:
        if not 0 <= self.peer_threshold_usd < float("inf"):
            raise ValueError("peer_threshold_usd must be 0 or more")
        if not 1 <= self.silent_after_hours < float("inf"):
            raise ValueError("silent_after_hours must be 1 or more")

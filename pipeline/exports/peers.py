"""Which peers the metrics and the alerts watch."""

from datetime import datetime

from pipeline.lake import Lake
from pipeline.settings.team import TeamSettings
from pipeline.team.peers import PeerStatus, peer_statuses


def watched_peers(lake: Lake, now: datetime | None = None) -> list[PeerStatus]:
    """None for one person on one machine, who would pass the default threshold on most days, unless they set one."""
    peers = peer_statuses(lake, now)
    # By identity, since a user may set the very amount that is the default.
    is_threshold_set = lake.settings.team.peer_threshold_usd is not TeamSettings().peer_threshold_usd
    return peers if len(peers) > 1 or is_threshold_set else []

"""Canonical events from a file into `raw/`, for gateways, home-made agents and other trackers' exports."""

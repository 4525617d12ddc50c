"""All that Dagster loads: `dagster dev -w workspace.yaml` and `spendlake ui` both start here."""

from assets.graph import build_definitions

__all__ = ["build_definitions", "defs"]

defs = build_definitions()

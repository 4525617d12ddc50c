"""From agents' logs to `raw/`. Only what is new is read."""

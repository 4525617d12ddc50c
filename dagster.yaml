# Read by `dagster dev` in this folder when DAGSTER_HOME is not set. `spendlake ui` uses assets/server/dagster.yaml.
telemetry:
  enabled: false
nux:
  enabled: false

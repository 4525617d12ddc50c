"""The pipeline's steps as Dagster assets, checks and jobs. `assets.definitions` is the entry point."""

"""Settings, from flags, then `SPENDLAKE_*` variables, then `spendlake.toml`."""

from pipeline.settings.loading import config_folder, data_folder, load_settings
from pipeline.settings.model import Settings

__all__ = ["Settings", "config_folder", "data_folder", "load_settings"]

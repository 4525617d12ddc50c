"""The steps from logs to marts as plain functions, and the reports, exports and command line built on them."""

__version__ = "0.1.0"

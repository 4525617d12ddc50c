"""The command line. A command's module imports little, and its heavy imports wait inside the command."""

from pipeline.cli.app import main

__all__ = ["main"]

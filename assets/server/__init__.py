"""The process behind `spendlake ui`: Dagster's webserver and daemon, over one code server.

`dagster dev` would need five processes, and could neither reload the graph nor keep the page from calling out. Only
this package uses Dagster's internals, which is why Dagster is held to one minor version.
"""

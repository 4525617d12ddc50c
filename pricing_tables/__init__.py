"""Price catalogs, dated rates, model names and the cost expression."""

PRICING_VERSION = 1
"""Raise it when a change of code moves any cost, so that warehouses reprice."""

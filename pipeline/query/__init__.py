"""The one query layer under every report: a period, filters, a cost mode and a grouping.

`periods` and `dimensions` import no Polars.
"""

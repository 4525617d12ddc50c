"""The price table in the warehouse, and pricing by it. Importing this loads neither Polars nor pydantic."""

from pipeline.prices.install import PriceTableReport, install_price_table, pricing_fingerprint
from pipeline.prices.pricer import load_pricer

__all__ = ["PriceTableReport", "install_price_table", "load_pricer", "pricing_fingerprint"]
